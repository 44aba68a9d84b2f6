#include "codegen/cpu/schedule_launches.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "codegen/cpu/launch_inputs.h"
#include "codegen/cpu/pack.h"
#include "codegen/cpu/packed_offset.h"
#include "codegen/cpu/tiles/outliers.h"
#include "runtime/footprint.h"
#include "tensor/weight.h"

namespace cleave::codegen::cpu {
namespace {

using kernel::ExprId;
using kernel::Kernel;
using kernel::Load;

/// Makes all that reads the expression read its sum with `amount` instead.
void add_to_expr(Kernel& kernel, ExprId id, int amount) {
  const auto renumber = [&](ExprId& each) { each += each >= id ? 2 : 0; };
  for (kernel::Expr& expr : kernel.exprs) for_each_input(expr, renumber, [](const Dim&) {});
  for (kernel::Store& store : kernel.stores) renumber(store.value);
  renumber(kernel.product);
  renumber(kernel.needed);
  if (kernel.segments) renumber(kernel.segments->key);
  const DType type = kernel.exprs[id].type;
  kernel.exprs.insert(
      kernel.exprs.begin() + id + 1,
      {{type, kernel::Literal{.integer = amount}}, {type, kernel::Apply{ir::ScalarOp::Add, {id, id + 1}}}});
}

/// A launch on the CPU, and its kernel both before and after scheduling.
struct PlannedLaunch {
  runtime::Launch* launch = nullptr;
  Kernel kernel;
  PackedSchedule packed;
};

/// What the kernels of a program want of one weight.
struct Wishes {
  std::vector<Packing> packings;
  /// These Loads ask for no order.
  std::vector<std::pair<const Kernel*, Dim>> other_loads;

  /// Returns the packings if they hold no element twice, and serve the other Loads too. Otherwise all share
  /// the row-major form.
  std::vector<Packing> compromise(std::int64_t size) const {
    const bool serves_all = std::ranges::all_of(other_loads, [&](const auto& load) {
      return std::ranges::any_of(packings, [&](const Packing& packing) {
        return packed_offset(*load.first, load.second, packing, size).has_value();
      });
    });
    return serves_all && !overlap(packings, size) ? packings : std::vector<Packing>();
  }
};

/// Each weight is held once. The first program to read one decides its forms, and a kernel that would like
/// another is scheduled again, to read what there is.
class LaunchScheduler {
 public:
  LaunchScheduler(runtime::Program& program, const Target& target) : program_(program), target_(target) {
    for (runtime::SlotInfo& slot : program.slots) {
      if (slot.constant) slot.constant = as_weight(*slot.constant);
    }
  }

  std::vector<Schedule> schedule(std::span<const Kernel> kernels) {
    std::vector<PlannedLaunch> launches;
    runtime::for_each_step(program_.body, [&](runtime::Step& step) {
      auto* launch = step.as<runtime::Launch>();
      if (launch != nullptr && launch->device == runtime::kHost)
        plan(launches.emplace_back(PlannedLaunch{launch, kernels[launch->kernel]}));
    });
    agree_on_forms(launches);
    std::vector<Schedule> schedules(kernels.size());
    for (PlannedLaunch& planned : launches) {
      while (adapt_to_forms(planned)) plan(planned);
      schedules[planned.launch->kernel] = pack(std::move(planned.packed), *planned.launch);
    }
    return schedules;
  }

 private:
  Weight* weight_in(runtime::Slot slot) const {
    const std::optional<Tensor>& constant = program_.slots[slot].constant;
    return constant ? constant->weight().get() : nullptr;
  }

  bool keeps_its_order(runtime::Slot slot) const {
    const auto forms = forms_.find(weight_in(slot));
    return packed_slots_.contains(slot) || (forms != forms_.end() && forms->second.empty());
  }

  void plan(PlannedLaunch& planned) const {
    std::vector<std::optional<Tensor>> constants;
    constants.reserve(planned.launch->inputs.size());
    for (const runtime::Slot slot : planned.launch->inputs)
      constants.push_back(keeps_its_order(slot) ? std::nullopt : program_.slots[slot].constant);
    planned.packed = choose_packings(schedule_kernel(planned.kernel, constants, target_), constants);
  }

  void agree_on_forms(const std::vector<PlannedLaunch>& launches) {
    std::map<Weight*, Wishes> all;
    for (const auto& [launch, kernel, packed] : launches) {
      for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
        const auto* load = kernel.exprs[id].as<Load>();
        Weight* weight = load == nullptr ? nullptr : weight_in(launch->inputs[load->buffer]);
        if (weight == nullptr) continue;
        Wishes& wishes = all[weight];
        if (const auto wish = packed.packings.find(id); wish == packed.packings.end()) {
          wishes.other_loads.emplace_back(&kernel, load->offset);
        } else if (std::ranges::count(wishes.packings, wish->second) == 0) {
          wishes.packings.push_back(wish->second);
        }
      }
    }
    // The code for another processor runs elsewhere, and has forms of its own.
    const std::string reader = fmt::format("{} {} {}", target_.vector_bytes, target_.vector_registers,
                                           static_cast<int>(target_.dot)) +
                               target_.cpu;
    for (const auto& [weight, wishes] : all)
      forms_[weight] = weight->agree_on_forms(reader, wishes.compromise(weight->size()));
  }

  /// Points at an agreed form each Load that would need another. Returns whether the schedule is now
  /// outdated.
  bool adapt_to_forms(PlannedLaunch& planned) {
    auto& [launch, kernel, packed] = planned;
    bool is_outdated = false;
    // Going backwards, the expressions that are added move none that is still to be visited.
    for (auto id = static_cast<ExprId>(kernel.exprs.size()); id-- > 0;) {
      const auto* load = kernel.exprs[id].as<Load>();
      Weight* weight = load == nullptr ? nullptr : weight_in(launch->inputs[load->buffer]);
      if (weight == nullptr) continue;
      const std::vector<Packing>& forms = forms_.at(weight);
      const auto wish = packed.packings.find(id);
      const bool has_wish = wish != packed.packings.end();
      if (has_wish && std::ranges::count(forms, wish->second) != 0) continue;
      is_outdated = is_outdated || (has_wish && forms.empty());
      for (const Packing& form : forms) {
        const std::optional<Dim> offset = packed_offset(kernel, load->offset, form, weight->size());
        if (!offset) continue;
        redirect(kernel, id, *launch, form);
        std::get<Load>(kernel.exprs[id].node).offset = *offset;
        if (form.subtracted != 0) add_to_expr(kernel, id, form.subtracted);
        is_outdated = true;
        break;
      }
    }
    return is_outdated;
  }

  Schedule pack(PackedSchedule packed, runtime::Launch& launch) {
    Kernel& kernel = packed.schedule.kernel;
    for (const auto& [id, packing] : packed.packings) redirect(kernel, id, launch, packing);
    auto* tiling = std::get_if<Tiling>(&packed.schedule.shape);
    if (tiling != nullptr && tiling->usual_steps > 0) {
      const runtime::SlotInfo weights =
          program_.slots[launch.inputs[kernel.exprs[tiling->vectors.load].as<Load>()->buffer]];
      const Tensor outliers =
          find_outliers(*weights.constant, tiling->width(), packed.line_steps, tiling->usual_steps);
      tiling->outliers = add_input(kernel, launch, DType::Bool, add_constant(weights.name, outliers));
    }
    return std::move(packed.schedule);
  }

  runtime::Slot add_constant(const std::string& name, const Tensor& value) {
    const runtime::Slot slot = add_constant_slot(program_, name, value);
    packed_slots_.insert(slot);
    return slot;
  }

  /// Gives the Load the buffer of a packed form of its constant.
  void redirect(Kernel& kernel, ExprId id, runtime::Launch& launch, const Packing& packing) {
    auto& load = std::get<Load>(kernel.exprs[id].node);
    const runtime::SlotInfo source = program_.slots[launch.inputs[load.buffer]];
    const std::shared_ptr<Weight>& weight = source.constant->weight();
    const Tensor packed = weight ? weight->packed(packing) : cleave::pack(*source.constant, packing);
    const auto [entry, is_new] = slots_.try_emplace(packed.identity());
    if (is_new) entry->second = add_constant(source.name, packed);
    const auto shares_buffer = [&](const kernel::Expr& expr) {
      const auto* other = expr.as<Load>();
      return other != nullptr && other != &load && other->buffer == load.buffer;
    };
    if (std::ranges::any_of(kernel.exprs, shares_buffer))
      load.buffer = add_input(kernel, launch, kernel.buffers[load.buffer], entry->second);
    kernel.buffers[load.buffer] = packed.dtype();
    launch.inputs[load.buffer] = entry->second;
  }

  runtime::Program& program_;
  const Target& target_;
  std::map<Weight*, std::vector<Packing>> forms_;
  /// The slots of the packed forms, by their tensors' identities.
  std::map<const void*, runtime::Slot> slots_;
  std::set<runtime::Slot> packed_slots_;
};

}  // namespace

std::vector<Schedule> schedule_launches(runtime::Program& program, std::span<const kernel::Kernel> kernels,
                                        const Target& target) {
  return LaunchScheduler(program, target).schedule(kernels);
}

}  // namespace cleave::codegen::cpu
