#include "codegen/gpu/build.h"

#include <numeric>
#include <utility>

namespace cleave::codegen::gpu {

void ModuleDraft::add(const kernel::Kernel& kernel, std::span<const Recipe> recipes, bool is_gated) {
  const auto status = static_cast<int>(kernel.buffers.size());
  runtime::DeviceMethods& methods = kernels_.emplace_back();
  for (const Recipe& recipe : recipes) {
    runtime::DeviceMethod& method = methods.emplace_back(recipe.method);
    for (const auto& [part, buffers] : recipe.stages) {
      const std::string name = next_name();
      method.passes.push_back(
          add_pass(name, generate(part, language_, name, is_gated), part, buffers, status, is_gated));
    }
  }
}

void ModuleDraft::add(const runtime::Program& program, const NativeUnit& unit,
                      std::span<const kernel::Kernel> kernels, bool is_gated) {
  const kernel::Kernel& signature = kernels[unit.call.kernel];
  const auto status = static_cast<int>(signature.buffers.size());
  std::vector<int> buffers(status);
  std::iota(buffers.begin(), buffers.end(), 0);
  buffers.push_back(status + 1);
  const std::string name = next_name();
  const auto [function, scratch_bytes] = generate_native(program, unit, kernels, language_, name, is_gated);
  kernels_.push_back({{.applies = 1,
                       .scratch = {scratch_bytes},
                       .passes = {add_pass(name, function, signature, buffers, status, is_gated)}}});
}

runtime::DevicePass ModuleDraft::add_pass(std::string name, const Function& function,
                                          const kernel::Kernel& kernel, const std::vector<int>& buffers,
                                          int status, bool is_gated) {
  source_ += function.text;
  runtime::DevicePass pass{.name = std::move(name),
                           .group_size = function.group_size,
                           .groups = function.groups,
                           .buffers = buffers,
                           .written = {buffers.begin() + kernel.input_count, buffers.end()}};
  pass.buffers.push_back(status);
  if (is_gated) pass.buffers.push_back(runtime::kGateBuffer);
  if (kernel.fault_count > 0) pass.written.push_back(status);
  return pass;
}

}  // namespace cleave::codegen::gpu
