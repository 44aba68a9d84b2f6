#pragma once

#include <vector>

#include "ir/ir.h"

namespace cleave::passes {

/// Says of each value whether a kernel can compute it from constants alone, so that it need not be stored. It
/// is then a constant, a View of one, or an affine decoding (see ir/derivation.h).
std::vector<bool> find_weights(const ir::Function& function);

}  // namespace cleave::passes
