#pragma once

#include <span>

#include "codegen/cpu/tiles/panel.h"

/// The loops over a product's terms, for one tile.
namespace cleave::codegen::cpu {

/// Takes one term in each step, with a multiply-add.
Tile sum_products(const TiledKernel& tiled, std::span<const Scope> rows, const Panel& panel);

/// Takes kDotTerms terms of bytes in each step. The sums are exact on every target.
Tile sum_dots(const TiledKernel& tiled, std::span<const Scope> rows, const Panel& panel);

/// Decodes the panel into memory on the stack, and has it read from there. The rows of a wide matrix need
/// that too, since they fall into few cache sets.
void copy_panel(const TiledKernel& tiled, const Scope& scope, Panel& panel);

}  // namespace cleave::codegen::cpu
