#include <algorithm>
#include <limits>
#include <utility>

#include "codegen/gpu/products.h"
#include "codegen/gpu/recipes/recipe.h"

namespace cleave::codegen::gpu {
namespace {

using runtime::DeviceMatrices;

// Below these, a library has little to gain, and the fused tail would cost a launch and a trip to memory.
constexpr std::int64_t kFewestMultiplications = 1 << 24;
constexpr std::int64_t kShortestSide = 32;
constexpr std::int64_t kFewestTerms = 64;
/// A library does not sum in runs, so its error grows with the number of terms.
constexpr std::int64_t kMostTerms = 4 * kernel::kProductRun;

/// The step in `offset` from each point of the axes to the next, if that is always the same.
std::optional<Dim> stride_of(const kernel::Kernel& kernel, const Dim& offset, Axes axes) {
  if (axes.empty()) return 0;
  const std::optional<Dim> stride = offset.coefficient(axes.back().index);
  const auto is_parameter = [&](Symbol symbol) { return symbol.id < kernel.parameter_count; };
  if (!stride || !std::ranges::all_of(stride->symbols(), is_parameter)) return std::nullopt;
  const Dim rest = offset - *stride * flat_index(axes);
  const auto remains = [&](const kernel::Axis& axis) { return rest.mentions(axis.index); };
  return std::ranges::none_of(axes, remains) ? stride : std::nullopt;
}

std::optional<DeviceMatrices> as_matrices(const kernel::Kernel& kernel, kernel::Factor factor, Axes batch,
                                          Axes rows, Axes columns) {
  if (factor.value != factor.load) return std::nullopt;
  const auto& [buffer, offset] = std::get<kernel::Load>(kernel.exprs[factor.load].node);
  const std::optional<Dim> next = stride_of(kernel, offset, batch);
  const std::optional<Dim> down = stride_of(kernel, offset, rows);
  const std::optional<Dim> across = stride_of(kernel, offset, columns);
  if (!next || !down || !across || (*down != 1 && *across != 1)) return std::nullopt;
  const bool by_columns = *across != 1;
  return DeviceMatrices{
      .buffer = buffer,
      .dtype = kernel.buffers[buffer],
      .offset = offset - *next * flat_index(batch) - *down * flat_index(rows) - *across * flat_index(columns),
      .pitch = by_columns ? *across : *down,
      .stride = *next,
      .by_columns = by_columns};
}

/// Positive where the product is large, and is what CleaveProduct allows.
Dim pays_and_fits(const runtime::DeviceProduct& product) {
  const auto& [batch, rows, columns, terms, left, right, result] = product;
  Dim verdict = at_least(batch * rows * columns * terms, kFewestMultiplications);
  const auto require = [&](const Dim& a, const Dim& b) { verdict = min(verdict, at_least(a, b)); };
  require(rows, kShortestSide);
  require(columns, kShortestSide);
  require(terms, kFewestTerms);
  require(kMostTerms, terms);
  // A sliding window's rows overlap, and a reversed axis has a negative step.
  require(left.pitch, left.by_columns ? rows : terms);
  require(right.pitch, right.by_columns ? terms : columns);
  require(left.stride, 0);
  require(right.stride, 0);
  for (const Dim& size : {batch, rows, columns, left.pitch, right.pitch}) {
    require(std::numeric_limits<std::int32_t>::max(), size);
  }
  return verdict;
}

/// Whether all that the kernel does is to store the product at `place`, in a type that a library can give.
bool has_no_tail(const kernel::Kernel& kernel, const Dim& place, DType factors) {
  if (kernel.stores.size() != 1) return false;
  const kernel::Store& store = kernel.stores[0];
  const DType stored = kernel.buffers[store.buffer];
  return store.value == kernel.product && store.offset == place &&
         (stored == factors || stored == compute_type(factors));
}

}  // namespace

std::optional<Recipe> library_product(const kernel::Kernel& kernel) {
  const std::optional<kernel::Product> factors = plain_product(kernel);
  if (!factors || kernel.serial) return std::nullopt;
  const auto left = as_matrices(kernel, factors->left, factors->batch, factors->rows, factors->terms);
  const auto right = as_matrices(kernel, factors->right, factors->batch, factors->terms, factors->columns);
  if (!left || !right || left->dtype != right->dtype || !is_float(left->dtype)) return std::nullopt;

  const Dim rows = extent_of(factors->rows);
  const Dim columns = extent_of(factors->columns);
  const Dim place = (flat_index(factors->batch) * rows + flat_index(factors->rows)) * columns +
                    flat_index(factors->columns);
  kernel::Workbench bench = workbench_for(kernel);
  int result = 0;
  if (has_no_tail(kernel, place, left->dtype)) {
    result = kernel.stores[0].buffer;
  } else {
    result = bench.add_scratch(compute_type(left->dtype), extent_of(kernel.axes));
    bench.kernel.exprs[kernel.product].node = kernel::Load{result, place};
    bench.add_stage(bench.kernel);
  }

  const runtime::DeviceProduct product{.batch = extent_of(factors->batch),
                                       .rows = rows,
                                       .columns = columns,
                                       .terms = extent_of(factors->terms),
                                       .left = *left,
                                       .right = *right,
                                       .result = {.buffer = result,
                                                  .dtype = bench.kernel.buffers[result],
                                                  .pitch = columns,
                                                  .stride = rows * columns}};
  Recipe recipe = recipe_of(std::move(bench), pays_and_fits(product));
  recipe.method.product = product;
  return recipe;
}

}  // namespace cleave::codegen::gpu
