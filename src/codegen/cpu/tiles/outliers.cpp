#include "codegen/cpu/tiles/outliers.h"

#include <algorithm>
#include <cstdlib>

#include "codegen/cpu/schedule.h"

namespace cleave::codegen::cpu {

Tensor find_outliers(const Tensor& packed, std::int64_t width, std::int64_t line_steps, int steps) {
  const std::int64_t step_size = width * kDotTerms;
  const std::int64_t lines = packed.size() / (line_steps * step_size);
  const std::int64_t runs = line_steps / steps;
  Tensor outliers(DType::Bool, {lines * runs});
  std::byte* flag = outliers.data();
  const auto* weights = reinterpret_cast<const std::int8_t*>(packed.data());
  for (std::int64_t line = 0; line < lines; ++line) {
    for (std::int64_t run = 0; run < runs; ++run) {
      const std::int8_t* first = weights + (((line * line_steps) + (run * steps)) * step_size);
      const std::int8_t* second = first + step_size;
      // The magnitudes and the sum's own add up to twice the larger of the positive and the negative part.
      int largest = 0;
      for (std::int64_t i = 0; i < step_size; i += 2) {
        int sum = first[i] + first[i + 1];
        int magnitudes = std::abs(first[i]) + std::abs(first[i + 1]);
        if (steps == 2) {
          sum += second[i] + second[i + 1];
          magnitudes += std::abs(second[i]) + std::abs(second[i + 1]);
        }
        largest = std::max(largest, magnitudes + std::abs(sum));
      }
      *flag++ = std::byte{largest > 2 * kMostInRun};
    }
  }
  return outliers;
}

}  // namespace cleave::codegen::cpu
