#include "passes/fusion/join_launches.h"

#include <algorithm>
#include <map>
#include <utility>

#include "kernel/workbench.h"
#include "runtime/footprint.h"

namespace cleave::passes {
namespace {

/// OpenCL promises 1024 bytes of arguments, which is 128 of them. This leaves room for the backend's own.
constexpr std::size_t kMostArguments = 112;
/// Bounds a joined kernel's compile time.
constexpr std::size_t kMostJoinedExprs = 2000;

template <typename T>
int place_in(std::vector<T>& items, const T& item) {
  const auto place = std::ranges::find(items, item) - items.begin();
  if (place == std::ssize(items)) items.push_back(item);
  return static_cast<int>(place);
}

bool share_a_slot(const std::vector<runtime::Slot>& a, const std::vector<runtime::Slot>& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

bool is_elementwise(const kernel::Kernel& kernel) {
  return !kernel.serial && std::ranges::none_of(kernel.exprs, &kernel::Expr::as<kernel::Reduction>);
}

/// Launches that can be one.
class Parts {
 public:
  explicit Parts(const std::vector<kernel::Kernel>& kernels) : kernels_(kernels) {}

  std::size_t size() const { return launches_.size(); }

  /// Returns false, and changes nothing, if the launch cannot be one of them.
  bool add(const runtime::Launch& launch) {
    const kernel::Kernel& kernel = kernels_[launch.kernel];
    if (launch.device == runtime::kHost || !is_elementwise(kernel)) return false;
    if (!launches_.empty() &&
        (launch.device != launches_[0].device || !share_a_slot(launch.outputs, outputs_) ||
         share_a_slot(launch.inputs, outputs_) || exprs_ + kernel.exprs.size() > kMostJoinedExprs ||
         slots_.size() + arguments_.size() + kernel.buffers.size() + launch.arguments.size() >
             kMostArguments))
      return false;
    for (const runtime::Slot slot : launch.inputs) place_in(slots_, slot);
    for (const runtime::Slot slot : launch.outputs) {
      place_in(slots_, slot);
      place_in(outputs_, slot);
    }
    for (const Dim& argument : launch.arguments) {
      if (!argument.is_constant()) place_in(arguments_, argument);
    }
    exprs_ += kernel.exprs.size();
    launches_.push_back(launch);
    return true;
  }

  /// The launch has the number of the first part's kernel, which the new kernel is to replace.
  std::pair<runtime::Launch, kernel::Kernel> join() && {
    kernel::Kernel& joined = bench_.kernel;
    joined.symbol_count = joined.parameter_count = static_cast<int>(arguments_.size());
    joined.buffers.resize(slots_.size());
    joined.axes = {bench_.add_axis(0)};
    runtime::Launch launch = launches_[0];
    launch.cycles = 0;
    for (const runtime::Launch& part : launches_) {
      append(part);
      launch.cycles = launch.cycles + part.cycles;
    }
    bench_.add_stage(joined);

    auto& [kernel, buffers] = bench_.stages[0];
    launch.inputs.clear();
    launch.outputs.clear();
    for (int i = 0; i < std::ssize(buffers); ++i)
      (i < kernel.input_count ? launch.inputs : launch.outputs).push_back(slots_[buffers[i]]);
    launch.arguments = arguments_;
    return {std::move(launch), std::move(kernel)};
  }

 private:
  /// Lengthens the joined kernel's one axis by the part's points.
  void append(const runtime::Launch& launch) {
    kernel::Kernel part = kernels_[launch.kernel];
    kernel::Kernel& joined = bench_.kernel;
    std::map<Symbol, Dim> renamed;
    const auto rename = [&](const Dim& dim) {
      return dim.substitute([&](Symbol symbol) {
        if (symbol.id >= part.parameter_count) return renamed.at(symbol);
        const Dim& argument = launch.arguments[symbol.id];
        return argument.is_constant() ? argument : Symbol{place_in(arguments_, argument), symbol.nonnegative};
      });
    };

    Shape extents;
    for (const kernel::Axis& axis : part.axes) extents.push_back(rename(axis.extent));
    const Dim point = joined.axes[0].index;
    const Dim start = joined.axes[0].extent;
    const Dim end = joined.axes[0].extent = start + product(extents);
    const kernel::ExprId is_inside =
        bench_.apply(ir::ScalarOp::And, {bench_.less(start - 1, point), bench_.less(point, end)});
    const std::vector<Dim> indices =
        bench_.unflatten(bench_.lookup(bench_.index(point - start), end - start), extents);
    for (std::size_t i = 0; i < indices.size(); ++i) renamed[part.axes[i].index] = indices[i];

    const int earlier_faults = launch.first_fault - launches_[0].first_fault;
    joined.fault_count = part.fault_count == 0 ? joined.fault_count : earlier_faults + part.fault_count;
    const auto shift_fault = [&](int& fault) { fault += fault < 0 ? 0 : earlier_faults; };
    for (kernel::Expr& expr : part.exprs) {
      if (auto* apply = std::get_if<kernel::Apply>(&expr.node)) shift_fault(apply->fault);
      if (auto* load = std::get_if<kernel::Load>(&expr.node)) load->buffer = buffer_for(launch, load->buffer);
      if (auto* lookup = std::get_if<kernel::Lookup>(&expr.node)) {
        shift_fault(lookup->fault);
        const Symbol fresh{joined.symbol_count++};
        renamed[std::exchange(lookup->symbol, fresh)] = fresh;
      }
    }
    kernel::for_each_dim(part, [&](Dim& dim) { dim = rename(dim); });

    const auto earlier_exprs = static_cast<kernel::ExprId>(joined.exprs.size());
    for (kernel::Expr& expr : part.exprs) {
      for_each_input(expr, [&](kernel::ExprId& input) { input += earlier_exprs; }, [](const Dim&) {});
      bench_.add(std::move(expr));
    }
    for (const kernel::Store& store : part.stores) {
      joined.stores.push_back({.buffer = buffer_for(launch, store.buffer),
                               .offset = store.offset,
                               .value = store.value + earlier_exprs,
                               .when = is_inside});
    }
  }

  int buffer_for(const runtime::Launch& launch, int own) {
    const kernel::Kernel& part = kernels_[launch.kernel];
    const int buffer = place_in(
        slots_, own < part.input_count ? launch.inputs[own] : launch.outputs[own - part.input_count]);
    bench_.kernel.buffers[buffer] = part.buffers[own];
    return buffer;
  }

  const std::vector<kernel::Kernel>& kernels_;
  std::vector<runtime::Launch> launches_;
  std::vector<runtime::Slot> slots_;
  std::vector<runtime::Slot> outputs_;
  std::vector<Dim> arguments_;
  std::size_t exprs_ = 0;
  kernel::Workbench bench_;
};

/// The joined launch takes the place of the last part, so it follows the steps that lie between the parts.
void join_in(runtime::Block& block, std::vector<kernel::Kernel>& kernels) {
  std::vector<runtime::Step>& steps = block.steps;
  for (std::ptrdiff_t first = 0; first < std::ssize(steps); ++first) {
    Parts parts(kernels);
    const auto is_part = [&](const runtime::Step& step) {
      return step.as<runtime::Launch>() != nullptr && parts.add(*step.as<runtime::Launch>());
    };
    if (!is_part(steps[first])) continue;
    std::ptrdiff_t last = first;
    for (std::ptrdiff_t at = first + 1; at < std::ssize(steps); ++at) {
      if (steps[at].as<runtime::Allocate>() != nullptr || steps[at].as<runtime::Check>() != nullptr) continue;
      if (!is_part(steps[at])) break;
      last = at;
    }
    if (parts.size() == 1) continue;
    auto [launch, kernel] = std::move(parts).join();
    kernels[launch.kernel] = std::move(kernel);
    steps[last].action = std::move(launch);
    const auto kept =
        std::remove_if(steps.begin() + first, steps.begin() + last,
                       [](const runtime::Step& step) { return step.as<runtime::Launch>() != nullptr; });
    first = kept - steps.begin();
    steps.erase(kept, steps.begin() + last);
  }
}

}  // namespace

void join_launches(Assembly& assembly) {
  join_in(assembly.program.body, assembly.kernels);
  runtime::for_each_step(assembly.program.body, [&](runtime::Step& step) {
    if (auto* loop = step.as<runtime::Loop>()) join_in(loop->body, assembly.kernels);
    if (auto* branch = step.as<runtime::Branch>()) {
      join_in(branch->on_true, assembly.kernels);
      join_in(branch->on_false, assembly.kernels);
    }
  });
}

}  // namespace cleave::passes
