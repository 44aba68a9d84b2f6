#include "runtime/loader/load.h"

#include <algorithm>
#include <set>
#include <utility>

#include "runtime/footprint.h"
#include "runtime/loader/link.h"
#include "support/error.h"

namespace cleave::runtime {
namespace {

void load_host_code(Program& program) {
  std::vector<std::string> names(program.host_kernels.size() + program.natives.size());
  if (names.empty()) return;
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = host_function_name(i);
  const Linked linked = link(std::exchange(program.host_objects, {}), names);
  program.host_code = linked.owner;
  auto address = linked.addresses.begin();
  for (HostKernel& kernel : program.host_kernels)
    kernel.entry = reinterpret_cast<HostKernel::Entry>(*address++);
  for (NativeEntry& native : program.natives) native = reinterpret_cast<NativeEntry>(*address++);
}

void load_module(Program& program, const DeviceCode& code, Device& device) {
  const DeviceModule module = device.build(code.source, code.binaries);
  for (const int kernel : code.kernels) {
    DeviceMethods& methods = program.device_kernels[kernel].methods;
    // The program may have been compiled where the library is installed, and run where it is not.
    const auto needs_missing_library = [&](const DeviceMethod& method) {
      return method.product && !device.can_multiply(method.product->left.dtype);
    };
    if (!methods.empty() && needs_missing_library(methods.back()))
      fail_run("{}: the code needs the maker's library for matrix products, which is missing", device.name());
    std::erase_if(methods, needs_missing_library);
    find_functions(methods, module);
  }
}

/// Makes equal sizes share their formula. A model's layers repeat a few formulas, which then stay in the
/// cache while its weights stream through.
void share_sizes(Program& program) {
  const auto is_before = [](const Dim& a, const Dim& b) { return compare(a, b) < 0; };
  std::set<Dim, decltype(is_before)> seen;
  const auto share = [&](Dim& size) { size = *seen.insert(size).first; };
  for (SlotInfo& slot : program.slots) share(slot.bytes);
  for (HostKernel& kernel : program.host_kernels) share(kernel.tasks);
  for_each_step(program.body, [&](Step& step) {
    if (auto* launch = step.as<Launch>()) {
      std::ranges::for_each(launch->arguments, share);
      share(launch->cycles);
    }
    if (auto* check = step.as<Check>()) share(check->condition.value);
    if (auto* reuse = step.as<ReuseOrCopy>(); reuse != nullptr && reuse->kept_bytes)
      share(*reuse->kept_bytes);
  });
}

}  // namespace

std::string host_function_name(std::size_t number) { return fmt::format("cleave_kernel_{}", number); }

void load_code(Program& program, const Devices& devices) {
  share_sizes(program);
  load_host_code(program);
  for (const DeviceCode& code : std::exchange(program.device_code, {}))
    load_module(program, code, *devices.at(code.device));
}

}  // namespace cleave::runtime
