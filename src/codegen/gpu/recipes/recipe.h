#pragma once

#include <optional>
#include <vector>

#include "kernel/workbench.h"
#include "runtime/devices/method.h"
#include "support/function_ref.h"

namespace cleave::codegen::gpu {

/// A way to do a kernel: a method that has no passes yet, and the kernels that will be those.
struct Recipe {
  runtime::DeviceMethod method;
  std::vector<kernel::Stage> stages;
};

/// Whether there is a recipe, and it may apply for some arguments.
bool may_apply(const std::optional<Recipe>& recipe);

/// Starts a recipe from the kernel. The workbench's buffers are numbered as a method's.
kernel::Workbench workbench_for(const kernel::Kernel& kernel);
Recipe recipe_of(kernel::Workbench bench, const Dim& applies);

/// Gives a Dim that is positive where `a >= b`.
inline Dim at_least(const Dim& a, const Dim& b) { return a - b + 1; }

/// Lists the ways to do the kernel, with the best first. Wherever the kernel has work to do, one applies.
/// `can_multiply` says whether the device's library takes factors of a type, and is asked only if that could
/// pay.
std::vector<Recipe> recipes_for(const kernel::Kernel& kernel, FunctionRef<bool(DType)> can_multiply);

/// Runs the kernel as it is, in one launch.
Recipe single_launch(const kernel::Kernel& kernel);

/// This recipe suits a kernel whose single launch would leave most of a GPU idle. Each outermost Reduction is
/// cut into parts, whose results a later launch merges.
std::optional<Recipe> split_reductions(const kernel::Kernel& kernel);

/// Hands a large product to the device's library, if its factors lie in memory as matrices. The rest of the
/// kernel follows in one launch.
std::optional<Recipe> library_product(const kernel::Kernel& kernel);

/// This recipe suits a serial kernel that has many stores for each thread. It gives the same result, to the
/// bit.
std::optional<Recipe> sorted_scatter(const kernel::Kernel& kernel);

}  // namespace cleave::codegen::gpu
