#pragma once

#include "ir/ir.h"

namespace cleave::passes {

/// Computes only one position of a product, and of the work that leads to it, if nothing reads the others. A
/// decoder then makes the logits of only the last token of its prompt.
///
///     logits = norm(x) @ w      =>   y = norm(x[:, -1]) @ w
///     y = logits[:, -1]
void narrow_products(ir::Function& function);

}  // namespace cleave::passes
