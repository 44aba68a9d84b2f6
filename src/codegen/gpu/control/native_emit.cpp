#include <algorithm>
#include <map>
#include <set>

#include "codegen/gpu/control/native.h"
#include "codegen/gpu/function.h"
#include "codegen/gpu/scalar.h"
#include "codegen/gpu/schedule.h"
#include "runtime/footprint.h"
#include "support/error.h"

namespace cleave::codegen::gpu {
namespace {

using fmt::format;
using runtime::Slot;
using runtime::Step;

/// OpenCL promises a group 32 KiB, and the teams that merge reductions take up to half of that.
constexpr std::int64_t kMostSharedBytes = 16 << 10;
constexpr std::int64_t kScratchAlignment = 128;

/// Does what the scheduler does. Every thread of the group follows the same path, and they meet at a barrier
/// after each kernel or copy. Buffer N is `mN`, and symbol N is `sN`. Both are numbered as they appear, so
/// that equal units have the same text.
class UnitWriter {
 public:
  /// If `is_serial`, one thread does all the work, and there are no barriers.
  UnitWriter(const runtime::Program& program, const NativeUnit& unit, std::span<const kernel::Kernel> kernels,
             Language language, bool is_serial)
      : program_(program),
        unit_(unit),
        kernels_(kernels),
        language_(language),
        spelling_(spelling_of(language)),
        is_serial_(is_serial) {
    for (const runtime::Block* block : blocks_of(unit.control)) {
      runtime::for_each_step(*block, [&](const Step& step) {
        if (const auto* launch = step.as<runtime::Launch>()) survey(kernels[launch->kernel]);
      });
    }
    for (const Slot slot : unit.call.outputs)
      group_size_ = std::max(group_size_, group_size_for(elements(slot)));
    threads_ = is_serial ? 1 : group_size_;
  }

  NativeFunction write(std::string_view name, bool is_gated) && {
    const runtime::Launch& call = unit_.call;
    std::vector<std::string> buffers;
    buffers.reserve(call.inputs.size() + call.outputs.size() + 1);
    for (const Slot slot : call.inputs) buffers.push_back(argument(slot, /*is_input=*/true));
    for (const Slot slot : call.outputs) buffers.push_back(argument(slot, /*is_input=*/false));
    buffers.push_back(format("{}u8* scratch", spelling_.global));
    for (const Dim& symbol : call.arguments) symbols_.emplace(*symbol.symbol(), symbols_.size());

    const Head head{name,     group_size_,  std::move(buffers), static_cast<int>(symbols_.size()),
                    is_gated, uses_float64_};
    write_function(source_, language_, head, [&] {
      source_.line("const int thread = {};", spelling_.thread);
      if (is_serial_) source_.line("if (thread != 0) return;");
      for (const auto& [counter, slot] : unit_.counts) by_one_thread(format("{}[0] = 0;", names_.at(slot)));
      if (is_gated) source_.line("{}", kReturnIfClosed);
      source_.line("const i64 unit_fault = first_fault;");
      for (const Symbol symbol : footprint_of(program_, unit_.control).written_symbols) {
        symbols_.emplace(symbol, symbols_.size());
        source_.line("i64 {} = 0;", spell(symbol));
      }
      write(unit_.control);
    });
    return {{source_.text(), group_size_, 1}, scratch_bytes_};
  }

 private:
  void survey(const kernel::Kernel& kernel) {
    group_size_ = std::max(group_size_, threads_in_one_group(kernel));
    uses_float64_ = uses_float64_ || uses_float64(kernel);
  }

  DType dtype(Slot slot) const { return program_.slots[slot].dtype; }
  std::int64_t elements(Slot slot) const {
    return program_.slots[slot].bytes.offset() / size_of(dtype(slot));
  }
  const std::string& add_name(Slot slot) { return names_[slot] = format("m{}", name_count_++); }

  std::string spell(const Dim& dim) const {
    return Indexing()(
        dim.substitute([&](Symbol symbol) { return Symbol{symbols_.at(symbol), symbol.nonnegative}; }));
  }

  /// What the threads write for each other is not declared unaliased, or a compiler could keep it in a
  /// register across a barrier.
  std::string argument(Slot slot, bool is_input) {
    uses_float64_ = uses_float64_ || dtype(slot) == DType::F64;
    return format("{}{}{}* {} {}", spelling_.global, is_input ? "const " : "", type_name(dtype(slot)),
                  is_input ? spelling_.unaliased : "", add_name(slot));
  }

  /// Gives a slot a place in shared memory while there is room, and else in the scratch buffer. The call's
  /// outputs have theirs.
  void allocate(Slot slot) {
    if (names_.contains(slot)) return;
    const std::int64_t bytes = program_.slots[slot].bytes.offset();
    const std::string_view type = type_name(dtype(slot));
    if (shared_bytes_ + bytes <= kMostSharedBytes) {
      shared_bytes_ += bytes;
      shared_.insert(slot);
      source_.declare(format("{} {} {}[{}];", spelling_.shared, type, add_name(slot),
                             std::max<std::int64_t>(elements(slot), 1)));
    } else {
      source_.declare(format("{0}{1}* const {2} = ({0}{1}*)(scratch + {3});", spelling_.global, type,
                             add_name(slot), scratch_bytes_));
      scratch_bytes_ += (bytes + kScratchAlignment - 1) / kScratchAlignment * kScratchAlignment;
    }
  }

  void barrier() {
    if (!is_serial_) source_.line("{};", spelling_.full_barrier);
  }
  void by_one_thread(const std::string& statement) { source_.line("if (thread == 0) {}", statement); }

  /// Copies `count` elements of `from`, to those of `to` from `offset` on.
  void copy(Slot to, Slot from, std::int64_t count, const std::string& offset = "0") {
    if (count == 0 || names_.at(to) == names_.at(from)) return;
    const auto one = [&](std::string_view at) {
      source_.line("if ({0} < {1}) {2}[{3} + {0}] = {4}[{0}];", at, count, names_.at(to), offset,
                   names_.at(from));
    };
    if (count <= threads_) return one("thread");
    source_.block(format("for (int first = 0; first < {}; first += {})", count, threads_),
                  [&] { one("first + thread"); });
  }

  void copy(const std::vector<Slot>& to, const std::vector<Slot>& from) {
    for (std::size_t i = 0; i < to.size(); ++i) copy(to[i], from[i], elements(to[i]));
  }

  /// Reads a predicate into a variable. No thread may overwrite it before all have read it.
  std::string read_predicate(std::optional<Slot> slot) {
    const std::string variable = format("holds{}", name_count_++);
    source_.line("int {} = {};", variable, slot ? names_.at(*slot) + "[0]" : "1");
    if (slot) barrier();
    return variable;
  }

  void write(const Step& step) {
    std::visit([&](const auto& action) { write_action(action); }, step.action);
  }

  void write_action(const runtime::Allocate& step) { allocate(step.slot); }

  void write_action(const runtime::ReuseOrCopy& reuse) {
    allocate(reuse.to);
    copy(reuse.to, reuse.from, std::min(elements(reuse.from), elements(reuse.to)));
    barrier();
  }

  /// The kernel's own names hide the unit's, so its arguments pass through a block in between.
  void write_action(const runtime::Launch& launch) {
    const kernel::Kernel& kernel = kernels_[launch.kernel];
    source_.block("", [&] {
      for (int i = 0; const Dim& value : launch.arguments)
        source_.line("const i64 a{} = {};", i++, spell(value));
      source_.block("", [&] {
        for (int i = 0; i < kernel.parameter_count; ++i) source_.line("const i64 s{0} = a{0};", i);
        for (int i = 0; i < std::ssize(kernel.buffers); ++i) {
          const bool is_input = i < kernel.input_count;
          const Slot slot = is_input ? launch.inputs[i] : launch.outputs[i - kernel.input_count];
          source_.line("{}{}{}* const b{} = {};",
                       shared_.contains(slot) ? spelling_.to_shared : spelling_.global,
                       is_input ? "const " : "", type_name(dtype(slot)), i, names_.at(slot));
        }
        if (kernel.fault_count > 0)
          source_.line("const i64 first_fault = unit_fault + {};",
                       launch.first_fault - unit_.call.first_fault);
        Body body(kernel, language_, source_);
        write_in_one_group(body, threads_);
      });
    });
    barrier();
  }

  void write_action(const runtime::Bind& bind) {
    for (int i = 0; const Symbol symbol : bind.symbols)
      source_.line("{} = {}[{}];", spell(symbol), names_.at(bind.slot), i++);
    barrier();
  }

  void write_action(const runtime::Check& check) {
    using Relation = Condition::Relation;
    const Relation relation = check.condition.relation;
    const std::string_view fails = relation == Relation::NonNegative ? "<"
                                   : relation == Relation::NonZero   ? "=="
                                                                     : "!=";
    source_.block(format("if ({} {} 0)", spell(check.condition.value), fails), [&] {
      // This fills a runtime::DeviceStatus.
      source_.block("if (thread == 0 && status[0] == 0)", [&] {
        source_.line("status[0] = (i32)unit_fault + {};", check.fault - unit_.call.first_fault + 1);
        source_.line("status[1] = 1;");
        for (int i = 0; const Dim& value : program_.faults[check.fault].values)
          source_.line("(({}i64*)status)[{}] = {};", spelling_.global, ++i, spell(value));
      });
      source_.line("return;");
    });
  }

  void write_action(const runtime::Count& count) {
    by_one_thread(format("++{}[0];", names_.at(unit_.counts.at(count.counter))));
  }

  void write_action(const runtime::Branch& branch) {
    for (const Slot result : branch.results) allocate(result);
    const auto arm = [&](const runtime::Block& block) {
      for (const Step& step : block.steps) write(step);
      copy(branch.results, block.results);
    };
    source_.block(format("if ({})", read_predicate(branch.predicate)), [&] { arm(branch.on_true); });
    source_.block("else", [&] { arm(branch.on_false); });
    barrier();
  }

  void write_action(const runtime::Loop& loop) {
    const NativeUnit::Chunk* chunk = &loop == unit_.control.as<runtime::Loop>() ? &*unit_.chunk : nullptr;
    for (const Slot slot : loop.parameters) allocate(slot);
    for (const Slot slot : loop.results) allocate(slot);
    for (const runtime::Stack& stack : loop.stacks) allocate(stack.result);
    copy(loop.parameters, loop.initial);
    barrier();

    const std::string iteration = spell(loop.iteration);
    const std::string first = chunk != nullptr ? "done" : "0";
    const std::string is_within = format("{} < {}", iteration, spell(loop.trips.value_or(INT64_MAX)));
    if (chunk != nullptr) source_.line("const i64 done = {}[0];", names_.at(chunk->done));
    const std::string holds = read_predicate(loop.first_predicate);
    const std::string is_in_chunk =
        chunk != nullptr ? format(" && {} - done < {}", iteration, chunk->trips) : "";
    source_.block(
        format("for ({0} = {1}; {2} && {3}{4}; ++{0})", iteration, first, holds, is_within, is_in_chunk),
        [&] {
          for (const Step& step : loop.body.steps) write(step);
          for (const auto& [element, result, device] : loop.stacks)
            copy(result, element, elements(element),
                 format("({} - {}) * {}", iteration, first, elements(element)));
          if (loop.next_predicate) source_.line("{} = {}[0];", holds, names_.at(*loop.next_predicate));
          write_next_state(loop);
        });
    copy(loop.results, loop.parameters);
    if (chunk == nullptr) return barrier();
    by_one_thread(format("{}[0] = {};", names_.at(chunk->done_after), iteration));
    by_one_thread(format("{}[0] = {} && {};", names_.at(chunk->goes_on), holds, is_within));
  }

  /// If the end of an iteration reads the old state, the new one waits in the loop's results meanwhile.
  void write_next_state(const runtime::Loop& loop) {
    const std::vector<Slot> kept = kept_by_body(loop);
    bool reads_old_state = false;
    for (std::size_t i = 0; i < kept.size(); ++i) {
      const bool stays = i < loop.parameters.size() && kept[i] == loop.parameters[i];
      reads_old_state = reads_old_state || (!stays && std::ranges::count(loop.parameters, kept[i]) != 0);
    }
    if (reads_old_state) {
      copy(loop.results, loop.body.results);
      barrier();
    }
    copy(loop.parameters, reads_old_state ? loop.results : loop.body.results);
    barrier();
  }

  static void write_action(const auto& /*action*/) { bug("a device's kernel cannot call the host"); }

  const runtime::Program& program_;
  const NativeUnit& unit_;
  std::span<const kernel::Kernel> kernels_;
  Language language_;
  const Spelling& spelling_;
  bool is_serial_;
  int group_size_ = 1;
  /// How many of the group's threads work.
  int threads_ = 1;
  bool uses_float64_ = false;

  Source source_;
  std::map<Slot, std::string> names_;
  int name_count_ = 0;
  std::map<Symbol, std::int32_t> symbols_;
  std::set<Slot> shared_;
  std::int64_t shared_bytes_ = 0;
  std::int64_t scratch_bytes_ = 0;
};

}  // namespace

NativeFunction generate_native(const runtime::Program& program, const NativeUnit& unit,
                               std::span<const kernel::Kernel> kernels, Language language,
                               std::string_view name, bool is_gated) {
  const auto write = [&](bool is_serial) {
    return UnitWriter(program, unit, kernels, language, is_serial).write(name, is_gated);
  };
  NativeFunction native = write(/*is_serial=*/false);
  // PoCL 3 miscompiles barriers among branches and loops. It runs a group on one core, so it loses nothing.
  if (language == Language::OpenCL) {
    native.function.text = format("\n#ifdef POCL_DEVICE_ADDRESS_BITS{}#else{}#endif\n",
                                  write(/*is_serial=*/true).function.text, native.function.text);
  }
  return native;
}

}  // namespace cleave::codegen::gpu
