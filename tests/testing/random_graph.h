#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace cleave::fixtures {

/// The rows of the models' matrices, which have five columns.
constexpr int kUsualRows = 3;

/// A runnable model of nested ifs, whiles and ONNX Loops, in native JSON. A seed gives the same one anywhere.
///
/// Its numbers stay small and its loops short. Predicates read only values that are exact in float32, so
/// every correct backend takes the same path.
std::string random_model(std::uint32_t seed, int rows = kUsualRows);

/// Inputs for any such model.
std::vector<Tensor> random_inputs(std::uint32_t seed, int rows = kUsualRows);

}  // namespace cleave::fixtures
