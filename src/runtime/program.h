#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/devices/method.h"
#include "tensor/routine.h"
#include "tensor/shape.h"

/// A compiled model, as steps over slots of untyped memory and a table of symbols.
///
/// Copies between devices are not steps. A value is copied when a step first reads it on a device that lacks
/// it, and stays there. So each is copied once for each device, and only on the path taken.
namespace cleave::runtime {

/// An index into Program::slots.
using Slot = std::int32_t;
/// An index into the executable's devices.
using DeviceId = std::int32_t;
constexpr DeviceId kHost = 0;
/// The first entry stands for the host and is null. A device that runs no kernels is null too.
using Devices = std::vector<std::shared_ptr<Device>>;

class CustomCall;
struct Step;

/// Steps of a block that run in order, once the tasks before them have ended.
struct Task {
  std::vector<int> steps;
  std::vector<int> successors;
  int predecessor_count = 0;
};

struct Assignment {
  Symbol symbol;
  Dim value;
};

struct Block {
  std::vector<Step> steps;
  /// A block that has tasks runs them on several threads, and each of its steps is in one of them.
  std::vector<Task> tasks;
  std::vector<Slot> results;
  /// These are made in order, after the steps.
  std::vector<Assignment> assignments;
  /// These slots are emptied once the results have been taken.
  std::vector<Slot> releases;
};

/// Gives a slot memory, for the launches that follow to fill.
struct Allocate {
  Slot slot = 0;
  DeviceId device = kHost;
};

/// Gives `to` the bytes of `from` as its first bytes, in memory that nothing else reads. If this is the last
/// use of that memory and it has room, nothing is copied. Growing a value by repeated ReuseOrCopy steps costs
/// amortised constant time.
struct ReuseOrCopy {
  Slot from = 0;
  Slot to = 0;
  DeviceId device = kHost;
  /// If this is set, the step appends: `to` takes only so many bytes, and nothing will write to those. Then
  /// others may go on reading `from` in the same memory.
  std::optional<Dim> kept_bytes;
};

struct Launch {
  DeviceId device = kHost;
  /// An index into the program's host kernels or device kernels.
  int kernel = 0;
  std::vector<Slot> inputs;
  /// An earlier step has given the outputs memory on the device.
  std::vector<Slot> outputs;
  std::vector<Dim> arguments;
  /// Where the kernel's faults start in Program::faults.
  int first_fault = 0;
  /// An estimate of the processor cycles that it takes on one core.
  Dim cycles;
  /// A gate is an int64 on the launch's device. The kernel does nothing unless it is positive, so the host
  /// can queue it without knowing whether it is to run.
  std::optional<Slot> gate;
};

/// Reads int64 elements into symbols.
struct Bind {
  Slot slot = 0;
  std::vector<Symbol> symbols;
};

struct Check {
  Condition condition;
  /// An index into Program::faults.
  int fault = 0;
  /// See ir::Check.
  bool blames_inputs = false;
};

/// Adds one to a counter.
struct Count {
  int counter = 0;
  /// If this is set, the step adds that int64 instead, unless it is negative. The host need not wait for it.
  std::optional<Slot> times;
};

/// What a routine or a custom op reads and fills.
struct CallSite {
  std::vector<Slot> inputs;
  /// A slot may be read with another shape than its own.
  std::vector<Shape> input_shapes;
  std::vector<Slot> outputs;
  /// Where an output's size is one of these symbols, the symbol is set to the size that the callee gave.
  std::vector<Symbol> symbols;
  /// How an error names the call.
  std::string origin;
};

/// Runs a routine on the host, and copies its results into the outputs.
struct Call {
  std::shared_ptr<const Routine> routine;
  CallSite site;
};

/// Runs a plugin's op on `device`, where it writes straight into the outputs.
struct CustomOp {
  /// In a program read from a bundle, this is null until the plugin has been found.
  std::shared_ptr<const CustomCall> call;
  DeviceId device = kHost;
  CallSite site;
};

struct Branch {
  Slot predicate = 0;
  Block on_true;
  Block on_false;
  std::vector<Slot> results;
};

/// Collects one value of each iteration.
struct Stack {
  Slot element = 0;
  Slot result = 0;
  DeviceId device = kHost;
};

/// Runs while the predicate is true and `iteration < trips`. The body's results are the next state.
struct Loop {
  Symbol iteration;
  std::optional<Dim> trips;
  /// The first is read before any iteration, and the second after each. One that is known to be true is
  /// absent.
  std::optional<Slot> first_predicate;
  std::optional<Slot> next_predicate;
  std::vector<Assignment> first_assignments;
  std::vector<Slot> initial;
  std::vector<Slot> parameters;
  std::vector<Slot> results;
  std::vector<Stack> stacks;
  Block body;
  /// See ir::Loop.
  bool is_tiling = false;
  /// These initial values are emptied before the first iteration, which may then update them in place.
  std::vector<Slot> first_releases;
  /// A loop that is queued ahead has no next predicate. The state at this position is then the gate of its
  /// launches: 1 while the loop goes on, 0 once it has ended, and one less after each further iteration.
  std::optional<int> gate;

  bool is_counted() const { return trips && !first_predicate && !next_predicate && !gate; }
};

/// A Branch or Loop, with all that is inside it, as one function on the host.
struct Native {
  /// An index into Program::natives.
  int function = 0;
  std::vector<Slot> inputs;
  /// An earlier step has given the outputs memory.
  std::vector<Slot> outputs;
  std::vector<Symbol> read_symbols;
  std::vector<Symbol> written_symbols;
  Dim cycles;
  /// Unless this is the constant 1, the function is a loop of so many iterations, which threads may share.
  Dim tasks = 1;
  /// If this is not 0, each thread gives the function so many bytes for its own values. It is a multiple of a
  /// cache line.
  Dim scratch_bytes;
};

struct Step {
  using Action =
      std::variant<Allocate, ReuseOrCopy, Launch, Bind, Check, Count, Call, CustomOp, Branch, Loop, Native>;

  Action action;
  /// The id of the model's node to which most of the step's work belongs, or -1.
  std::int32_t origin = -1;
  /// These slots are emptied after the step. The blocks of a Branch may empty them sooner.
  std::vector<Slot> releases;

  template <typename T>
  const T* as() const {
    return std::get_if<T>(&action);
  }
  template <typename T>
  T* as() {
    return std::get_if<T>(&action);
  }
};

/// What a breakdown of the time says of a kernel.
struct KernelNote {
  std::string loops;
  /// The count of arithmetic operations, as a function of the kernel's arguments.
  Dim operations;
};

struct HostKernel {
  /// Does the tasks from `begin` up to `end`. Gives 0, or one more than the number of a fault.
  using Entry = std::int32_t (*)(void* const* buffers, const std::int64_t* arguments, std::int64_t begin,
                                 std::int64_t end);

  Entry entry = nullptr;
  /// The number of independent tasks, as a function of the kernel's arguments.
  Dim tasks;
  KernelNote note;
};

struct DeviceKernel {
  DeviceMethods methods;
  bool can_fault = false;
  KernelNote note;
};

/// Does the tasks from `begin` up to `end`. Gives 0, or one more than an index into Program::faults. It
/// returns early once `stop` is set.
using NativeEntry = std::int32_t (*)(void* const* buffers, std::int64_t* symbols, std::int64_t* counters,
                                     const std::atomic<bool>* stop, std::int64_t begin, std::int64_t end,
                                     void* scratch);

/// The source of some of a program's device kernels.
struct DeviceCode {
  DeviceId device = kHost;
  std::string source;
  /// The source, compiled ahead of time into forms that the device may accept.
  std::vector<std::string> binaries;
  /// Indices into Program::device_kernels.
  std::vector<int> kernels;
};

struct SlotInfo {
  /// What statistics call it. They leave out a slot that has no name, which is only for bookkeeping.
  std::string name;
  DType dtype = DType::F32;
  Shape shape;
  Dim bytes;
  std::optional<Tensor> constant;
  /// A slot with an offset lies there in the arena, and no step allocates or releases it.
  std::optional<std::int64_t> offset;
};

struct Program {
  std::vector<SlotInfo> slots;
  /// Each size of a parameter is a constant, or a symbol that the call defines.
  std::vector<Slot> parameters;
  Block body;
  /// The shapes of the body's results. A slot may be returned with another shape than its own.
  std::vector<Shape> result_shapes;
  std::int32_t symbol_count = 0;
  std::int32_t counter_count = 0;
  /// Each call has this much memory on the host for the slots that have an offset.
  std::int64_t arena_bytes = 0;
  std::vector<Message> faults;

  std::vector<HostKernel> host_kernels;
  std::vector<DeviceKernel> device_kernels;
  std::vector<NativeEntry> natives;
  /// These hold the code of the kernels and the natives until `load_code` turns it into their functions.
  std::vector<std::string> host_objects;
  std::vector<DeviceCode> device_code;
  /// These give the axis that is outermost in memory, by the position of a parameter or a result. A stream's
  /// cache has the axis there along which it grows. Its other axes, and all other values, are row-major.
  std::map<int, int> parameter_axes;
  std::map<int, int> result_axes;
  /// Owns the memory of the host's entries.
  std::shared_ptr<void> host_code;

  Slot add_slot(std::string name, DType dtype, Shape shape);
  Symbol add_symbol() { return {symbol_count++}; }
};

}  // namespace cleave::runtime
