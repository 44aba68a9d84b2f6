#include "codegen/gpu/recipes/recipe.h"

#include <numeric>
#include <utility>

#include "codegen/gpu/index.h"

namespace cleave::codegen::gpu {
namespace {

/// Gives the recipe with 32-bit indices, if it takes the arguments to tell whether they fit.
std::optional<Recipe> with_narrow_indices(Recipe recipe) {
  IndexBound bound;
  for (kernel::Stage& stage : recipe.stages) {
    bound.include(stage.kernel);
    stage.kernel.has_narrow_indices = true;
  }
  const Dim room = bound.room();
  if (room.is_constant()) return std::nullopt;
  recipe.method.applies = min(recipe.method.applies, room);
  return recipe;
}

}  // namespace

bool may_apply(const std::optional<Recipe>& recipe) {
  return recipe && !is_nonnegative(-recipe->method.applies);
}

kernel::Workbench workbench_for(const kernel::Kernel& kernel) {
  kernel::Workbench bench{kernel};
  bench.kernel.buffers.push_back(DType::I32);  // The status word.
  bench.kernel.product = kernel::kNoExpr;
  return bench;
}

Recipe recipe_of(kernel::Workbench bench, const Dim& applies) {
  Recipe recipe{{.applies = applies}, std::move(bench.stages)};
  for (const auto& [type, elements] : bench.scratch)
    recipe.method.scratch.push_back(elements * size_of(type));
  return recipe;
}

Recipe single_launch(const kernel::Kernel& kernel) {
  kernel::Stage stage{kernel, std::vector<int>(kernel.buffers.size())};
  std::iota(stage.buffers.begin(), stage.buffers.end(), 0);
  return {{.applies = extent_of(kernel.axes)}, {std::move(stage)}};
}

std::vector<Recipe> recipes_for(const kernel::Kernel& kernel, FunctionRef<bool(DType)> can_multiply) {
  std::vector<Recipe> recipes;
  const auto add = [&](Recipe recipe) {
    if (std::optional<Recipe> narrow = with_narrow_indices(recipe)) recipes.push_back(*std::move(narrow));
    recipes.push_back(std::move(recipe));
  };
  const auto is_settled = [&] { return !recipes.empty() && recipes.back().method.applies.is_constant(); };

  std::optional<Recipe> library = library_product(kernel);
  if (may_apply(library) && can_multiply(library->method.product->left.dtype)) add(*std::move(library));
  if (is_settled()) return recipes;
  if (std::optional<Recipe> split = split_reductions(kernel); may_apply(split)) add(*std::move(split));
  // A scatter has too many stages to write them all twice, for the sake of sizes that are so rare.
  if (const std::optional<Recipe> sorted = sorted_scatter(kernel); may_apply(sorted))
    recipes.push_back(with_narrow_indices(*sorted).value_or(*sorted));
  if (!is_settled()) add(single_launch(kernel));
  return recipes;
}

}  // namespace cleave::codegen::gpu
