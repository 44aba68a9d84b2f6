#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace cleave::autoplace {

/// The label of the work that stays on the cpu in any placement, such as arithmetic on shapes.
constexpr std::int32_t kHostLabel = 0;

/// What one launch of a kernel does, on whichever device.
struct Work {
  /// A multiply-add is two, and any other operation counts by how long it takes beside that.
  double operations = 0;
  /// The bytes that it reads and writes.
  double bytes = 0;
  /// How many threads a GPU could give it.
  double threads = 1;
};

/// What a call does, with its control flow laid flat: each step is there once, with how often it runs.
struct Workload {
  static constexpr std::int32_t kNone = -1;

  /// A value that no step writes is a weight: it is uploaded once, before the calls that count.
  struct Value {
    /// The graph's name for it, if it has one.
    std::string name;
    double bytes = 0;
    /// A size that the data decides is a guess, which is fit for a time but not for a refusal.
    bool is_guess = false;
  };

  enum class Kind : std::uint8_t {
    /// It runs where it is placed.
    Kernel,
    /// The cpu gives or reads values, which takes it no time.
    Host,
    /// Its one result is one of its operands, wherever that is, as after an If. The operand that comes round
    /// from a loop's last iteration is written by a later step.
    Join,
  };

  struct Step {
    Kind kind = Kind::Host;
    /// The id of the node that it does most for.
    std::int32_t node = kNone;
    /// Says what a kernel was compiled for: its placement group, or its device if the plan is finished.
    std::int32_t label = kHostLabel;
    /// How often it runs in the mean call.
    double runs = 1;
    /// Indices into `values`.
    std::vector<std::int32_t> reads;
    std::vector<std::int32_t> writes;
    /// Says in how many of its runs a join takes each operand. It only waits for an operand that has 0.
    std::vector<double> shares;
    /// A value that it waits for without reading it, such as the decision to enter its block.
    std::int32_t after = kNone;
    Work work;
    /// Small control flow on the cpu becomes one native function, so a kernel there may need no launch.
    bool is_nested = false;
  };

  /// A branch or loop that runs in a cheaper form if all its kernels are on one device other than the cpu.
  struct Shortcut {
    /// The kernels that must be there. For a branch, the one that makes its predicate must be there too.
    std::vector<std::int32_t> kernels;
    std::int32_t maker = kNone;
    /// These kernels then share one group of threads, and need no launches of their own.
    bool is_one_kernel = false;
    /// The steps in which the host reads its predicates, and how often each does so then.
    std::vector<std::pair<std::int32_t, double>> reads;
    /// The launches that the form adds: its own, those that make gates, and those that do nothing.
    double launches = 0;
  };

  std::vector<Value> values;
  /// The steps are in an order in which they can run.
  std::vector<Step> steps;
  std::vector<Shortcut> shortcuts;
};

}  // namespace cleave::autoplace
