#include "codegen/cpu/llvm/pad_vectors.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>

#include <bit>
#include <vector>

namespace cleave::codegen::cpu {
namespace {

unsigned lanes_of(const llvm::Value& value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value.getType());
  return vector != nullptr ? vector->getNumElements() : 1;
}

/// Cuts the vector short or adds undefined lanes, just before `place`.
llvm::Value* resized(llvm::Value* vector, unsigned lanes, llvm::Instruction* place) {
  const unsigned kept = std::min(lanes, lanes_of(*vector));
  return llvm::IRBuilder<>(place).CreateShuffleVector(vector,
                                                      llvm::createSequentialMask(0, kept, lanes - kept));
}

std::vector<llvm::Instruction*> uneven_vectors_in(llvm::Function& function) {
  std::vector<llvm::Instruction*> found;
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (!std::has_single_bit(lanes_of(instruction))) found.push_back(&instruction);
  }
  return found;
}

void pad_phi(llvm::PHINode& phi) {
  const unsigned lanes = std::bit_ceil(lanes_of(phi));
  llvm::PHINode* padded = llvm::IRBuilder<>(&phi).CreatePHI(
      llvm::FixedVectorType::get(phi.getType()->getScalarType(), lanes), phi.getNumIncomingValues());
  for (llvm::BasicBlock* from : phi.blocks()) {
    // Several edges from one block must bring the same value.
    padded->addIncoming(padded->getBasicBlockIndex(from) >= 0
                            ? padded->getIncomingValueForBlock(from)
                            : resized(phi.getIncomingValueForBlock(from), lanes, from->getTerminator()),
                        from);
  }
  phi.replaceAllUsesWith(resized(padded, lanes_of(phi), &*phi.getParent()->getFirstInsertionPt()));
  phi.eraseFromParent();
}

void pad_for_other_blocks(llvm::Instruction& vector) {
  llvm::Value* padded = nullptr;
  for (llvm::Use& use : llvm::make_early_inc_range(vector.uses())) {
    auto* reader = llvm::cast<llvm::Instruction>(use.getUser());
    if (reader->getParent() == vector.getParent()) continue;
    if (padded == nullptr) padded = resized(&vector, std::bit_ceil(lanes_of(vector)), vector.getNextNode());
    use.set(resized(padded, lanes_of(vector), reader));
  }
}

}  // namespace

void pad_vectors(llvm::Function& function) {
  for (llvm::Instruction* vector : uneven_vectors_in(function)) {
    if (auto* phi = llvm::dyn_cast<llvm::PHINode>(vector)) pad_phi(*phi);
  }
  for (llvm::Instruction* vector : uneven_vectors_in(function)) pad_for_other_blocks(*vector);
}

}  // namespace cleave::codegen::cpu
