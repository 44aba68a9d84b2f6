#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/gpu/index.h"
#include "codegen/gpu/source.h"
#include "kernel/kernel.h"

namespace cleave::codegen::gpu {

using kernel::ExprId;
using Exprs = std::span<const ExprId>;

/// The most threads in a group. Every desktop GPU allows as many.
constexpr int kGroupSize = 256;

/// The threads that share one row's work. The variable `lane` numbers them, and `thread` those of the group.
struct Team {
  /// The number of threads is a power of two.
  int lanes = 1;
  /// How far apart its lanes are in the group.
  int stride = 1;
};

/// The inside of one function, and what is defined at the line being written. Schedules are written on this.
///
/// Expression N is the variable `vN`, symbol N is `sN`, and buffer N is `bN`.
class Body {
 public:
  using Inside = std::function<void()>;

  Body(const kernel::Kernel& kernel, Language language, Source& source);

  const kernel::Kernel& kernel() const { return kernel_; }
  const Spelling& spelling() const { return spelling_; }
  const Indexing& index() const { return index_; }
  /// What must be computed before `store`. For a store with a condition, that is only the condition.
  Exprs results() const { return results_; }
  static std::string name(ExprId id) { return fmt::format("v{}", id); }
  bool varies_with(ExprId id, Symbol axis) const;
  /// How many of `axes`, from the first, can run in parallel without repeating a Reduction that `roots` need.
  std::size_t parallel_prefix(Axes axes, Exprs roots) const;

  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    source_.line(format, std::forward<Args>(args)...);
  }
  /// Declares a constant index.
  void let(std::string_view variable, std::string_view value);
  void barrier() { line("{};", spelling_.barrier); }
  /// Declares an array that the group shares, unless it exists.
  void share(DType type, const std::string& declarator);

  /// What is defined inside a block is forgotten after it.
  void block(std::string_view header, const Inside& inside);
  /// `variable` counts from `first` to below `end`.
  void loop(std::string_view variable, std::string_view first, const Dim& end, int step,
            const Inside& inside);
  /// A short loop that the compiler unrolls, so that the arrays it indexes can stay in registers.
  void unrolled(std::string_view variable, int count, const Inside& inside);

  /// Defines the axes' symbols from `flat`, a position below their volume.
  void bind(Axes axes, const std::string& flat);
  /// Gives an expression its value.
  void define(ExprId id, std::string_view value);
  /// Computes all that `roots` need and that the axes bound so far allow. A team computes Reductions
  /// together.
  void compute(Exprs roots, Team team = {});
  /// Computes `roots` and calls `inside` at each point of `axes`, in order, hoisting what it can.
  void visit(Axes axes, Exprs roots, const Inside& inside);
  /// The same, with the points shared out among the team's lanes.
  void spread(Axes axes, Exprs roots, Team team, const Inside& inside);
  /// Writes the results at the current point.
  void store();

 private:
  struct Scope {
    std::vector<bool> is_bound;
    std::vector<bool> is_known;
  };

  void add_needs(const kernel::Store& store, std::vector<ExprId>& needs) const;
  void write(const kernel::Store& store);
  std::vector<ExprId> missing(Exprs roots) const;
  void mark_bound(Symbol axis);
  void emit(ExprId id, Team team);
  void emit_apply(ExprId id, const kernel::Apply& apply);
  void emit_lookup(ExprId id, const kernel::Lookup& lookup);
  void report(int fault, std::string_view condition);

  const kernel::Kernel& kernel_;
  const Spelling& spelling_;
  Source& source_;
  Indexing index_;
  std::vector<std::vector<Symbol>> free_axes_;
  std::vector<std::vector<ExprId>> inputs_;
  std::vector<ExprId> results_;
  Scope scope_;
};

}  // namespace cleave::codegen::gpu
