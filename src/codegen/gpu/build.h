#pragma once

#include <span>
#include <string>
#include <vector>

#include "codegen/gpu/control/native.h"
#include "codegen/gpu/generate.h"
#include "codegen/gpu/recipes/recipe.h"

namespace cleave::codegen::gpu {

/// The source of some kernels' methods, as one module.
class ModuleDraft {
 public:
  explicit ModuleDraft(Language language) : language_(language), source_(prelude(language)) {}

  void add(const kernel::Kernel& kernel, std::span<const Recipe> recipes, bool is_gated = false);
  void add(const runtime::Program& program, const NativeUnit& unit, std::span<const kernel::Kernel> kernels,
           bool is_gated);
  const std::string& source() const { return source_; }

  /// The methods of each kernel, in the order of `add`. Their passes have only the names of their functions.
  const std::vector<runtime::DeviceMethods>& kernels() const { return kernels_; }

 private:
  /// No name starts another, because oclgrind would add up the shared memory of both.
  std::string next_name() { return "kernel_" + std::to_string(function_count_++) + "_"; }
  /// `buffers` are those that the function takes before the status, whose number is `status`.
  runtime::DevicePass add_pass(std::string name, const Function& function, const kernel::Kernel& kernel,
                               const std::vector<int>& buffers, int status, bool is_gated);

  Language language_;
  std::string source_;
  std::vector<runtime::DeviceMethods> kernels_;
  int function_count_ = 0;
};

}  // namespace cleave::codegen::gpu
