#pragma once

namespace llvm {
class Function;
}  // namespace llvm

namespace cleave::codegen::cpu {

/// Pads each vector that passes from one basic block to another, until its length is a power of two. LLVM
/// keeps such a vector in whole registers, but it takes any other apart into scalars, such as a tile's row of
/// three registers. This must follow the optimiser, which would remove the padding.
void pad_vectors(llvm::Function& function);

}  // namespace cleave::codegen::cpu
