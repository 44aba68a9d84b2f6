#include "codegen/cpu/compile.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "codegen/cpu/emit.h"
#include "codegen/cpu/llvm/machine.h"
#include "kernel/cost.h"
#include "runtime/footprint.h"
#include "runtime/loader/load.h"

namespace cleave::codegen::cpu {
namespace {

using Writer = std::function<void(Code&)>;

Writer kernel_writer(const Schedule& schedule, std::size_t number) {
  return
      [&schedule, number](Code& code) { emit_kernel(code, schedule, runtime::host_function_name(number)); };
}

void for_each_launch(const NativeUnit& unit, FunctionRef<void(const runtime::Launch&)> action) {
  for (const runtime::Block* block : blocks_of(unit.control)) {
    runtime::for_each_step(*block, [&](const runtime::Step& step) {
      if (const auto* launch = step.as<runtime::Launch>()) action(*launch);
    });
  }
}

/// Units with the same kernels get one writer, and so one module, where LLVM merges those that are equal.
void add_native_writers(const runtime::Program& program, const std::vector<const NativeUnit*>& units,
                        std::span<const Schedule> schedules, std::vector<Writer>& writers) {
  std::map<std::string, std::vector<const NativeUnit*>> by_kernels;
  for (const NativeUnit* unit : units) {
    std::string kernels;
    for_each_launch(*unit,
                    [&](const runtime::Launch& launch) { kernels += to_string(schedules[launch.kernel]); });
    by_kernels[kernels].push_back(unit);
  }
  for (const auto& entry : by_kernels) {
    writers.emplace_back([&program, alike = entry.second, schedules](Code& code) {
      for (const NativeUnit* unit : alike) {
        emit_native(code, program, *unit, schedules,
                    runtime::host_function_name(program.host_kernels.size() + unit->call.function));
      }
    });
  }
}

runtime::KernelNote note_on(const kernel::Kernel& source, const Schedule& schedule) {
  const auto* tiling = std::get_if<Tiling>(&schedule.shape);
  const std::string tiles =
      tiling != nullptr ? fmt::format(", in tiles of {} x {}", tiling->rows, tiling->width()) : "";
  return {describe_loops(schedule.kernel) + tiles, count_operations(source)};
}

/// Deals the functions out to one module for each thread.
std::vector<std::string> build(const std::vector<Writer>& writers, const Target& target,
                               runtime::Workers& workers) {
  std::vector<runtime::Task> modules(std::min<std::size_t>(workers.count(), writers.size()));
  for (int i = 0; i < std::ssize(writers); ++i) modules[i % modules.size()].steps.push_back(i);

  const DiskCache cache = DiskCache::from_environment();
  std::vector<std::string> objects(modules.size());
  workers.run_graph(modules, [&](const runtime::Task& module) {
    objects[module.steps.front()] = compile_module(target, Output::Object, cache, [&](Code& code) {
      for (const int i : module.steps) writers[i](code);
    });
  });
  return objects;
}

void list(const std::vector<Writer>& writers, const Target& target, const Listing& listing) {
  for (std::size_t i = 0; i < writers.size(); ++i) {
    listing(fmt::format("cpu-{}.ll", i), compile_module(target, Output::Ir, DiskCache(), writers[i]));
    listing(fmt::format("cpu-{}.s", i), compile_module(target, Output::Assembly, DiskCache(), writers[i]));
  }
}

/// Writes the functions that have dots again. `sources` has the index of each host kernel's schedule.
runtime::HostExtension build_extension(const runtime::Program& program, std::span<const int> sources,
                                       std::vector<Schedule> schedules, std::span<const NativeUnit> natives,
                                       const Target& target, runtime::Workers& workers) {
  std::set<int> changed;
  for (int i = 0; i < std::ssize(schedules); ++i) {
    if (std::optional<Schedule> better = reschedule_dots(schedules[i], target)) {
      schedules[i] = *std::move(better);
      changed.insert(i);
    }
  }
  runtime::HostExtension extension{.processor = target.cpu + target.features};
  std::vector<Writer> writers;
  for (const int source : sources) {
    if (changed.contains(source)) writers.push_back(kernel_writer(schedules[source], extension.tasks.size()));
    extension.tasks.push_back(schedules[source].tasks);
  }
  std::vector<const NativeUnit*> units;
  for (const NativeUnit& unit : natives) {
    bool has_changed = false;
    for_each_launch(unit,
                    [&](const runtime::Launch& launch) { has_changed |= changed.contains(launch.kernel); });
    if (has_changed) units.push_back(&unit);
  }
  add_native_writers(program, units, schedules, writers);
  if (!writers.empty()) extension.objects = build(writers, target, workers);
  return extension;
}

}  // namespace

void compile(runtime::Program& program, std::span<const kernel::Kernel> kernels,
             std::span<const Schedule> schedules, std::span<const NativeUnit> natives, const Target& target,
             runtime::Workers& workers, const Listing& listing, std::span<Extension> extensions) {
  std::vector<Writer> writers;
  std::vector<int> sources;
  std::map<std::string, int> distinct;
  runtime::for_each_step(program.body, [&](runtime::Step& step) {
    auto* launch = step.as<runtime::Launch>();
    if (launch == nullptr || launch->device != runtime::kHost) return;
    const Schedule& schedule = schedules[launch->kernel];
    const kernel::Kernel& source = kernels[launch->kernel];
    const auto [entry, is_new] = distinct.try_emplace(to_string(schedule), distinct.size());
    const int index = std::exchange(launch->kernel, entry->second);
    if (!is_new) return;
    program.host_kernels.push_back({.tasks = schedule.tasks, .note = note_on(source, schedule)});
    writers.push_back(kernel_writer(schedule, sources.size()));
    sources.push_back(index);
  });
  std::vector<const NativeUnit*> units;
  for (const NativeUnit& unit : natives) units.push_back(&unit);
  add_native_writers(program, units, schedules, writers);
  if (writers.empty()) return;
  if (listing) list(writers, target, listing);
  program.host_objects = build(writers, target, workers);
  for (auto& [better, code] : extensions)
    code = build_extension(program, sources, {schedules.begin(), schedules.end()}, natives, better, workers);
}

}  // namespace cleave::codegen::cpu
