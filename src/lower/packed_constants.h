#pragma once

#include "lower/item.h"

/// Constants whose elements share bytes. The function gets those bytes, and unpacks them itself, so that a
/// weight keeps its stored width.
namespace cleave::lower {

/// Returns the item for any constant of the graph.
Item constant_item(Builder& builder, const Tensor& constant);

}  // namespace cleave::lower
