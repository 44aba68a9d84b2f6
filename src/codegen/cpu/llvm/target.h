#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernel/processor.h"

namespace cleave::codegen::cpu {

/// How a processor sums products of bytes.
enum class Dot : std::uint8_t {
  None,
  /// x86 adds neighbouring products: those of bytes into 16 bits with saturation, and those of 16-bit
  /// integers into 32.
  Pairs,
  /// One instruction adds four products of an unsigned and a signed byte to an int32: x86's `vpdpbusd`, and
  /// Arm's `usdot`.
  Vnni,
  Usdot,
  /// Arm's `sdot` does so for signed bytes only.
  Sdot,
};

/// The processor that code is made for.
struct Target {
  std::string triple;
  std::string cpu;
  /// The features are in LLVM's spelling: "+avx2,-avx512f".
  std::string features;
  int vector_bytes = 16;
  int vector_registers = 16;
  /// Whether one instruction multiplies 16 floats by powers of two, as AVX-512's `vscalefps` does.
  bool has_scalef = false;
  /// Whether one instruction turns a vector of float16 into float32.
  bool widens_float16 = false;
  Dot dot = Dot::None;
  /// The widest vector that those instructions take.
  int dot_bytes = 16;
  /// The figures are another processor's, so plain arithmetic stands in for its dot instructions.
  bool is_emulated = false;
  kernel::Processor processor;
};

/// This machine's processor, or the one that CLEAVE_CPU names. The value "emulated:aarch64:neoverse-n1" gives
/// an emulated target.
Target host_target();

/// A processor by LLVM's names for it. Rejects one that LLVM does not know.
Target named_target(const std::string& triple, const std::string& cpu, const std::string& features = {});

/// Plans kernels for the other processor's vectors, registers and dot instructions, but writes them in this
/// machine's instructions. Any machine can thus test the kernels of any other, slowly.
Target emulated_target(const Target& other);

/// The highest level of x86-64 whose instructions the target has, such as "x86-64-v3". Code for a level runs
/// on processors of any make. Rejects another architecture.
Target portable_target(const Target& target);

/// The processors of that level or a later one whose dot instructions it lacks, the best first. An emulated
/// target has just itself, so that tests can run a bundle's code for them.
std::vector<Target> extended_targets(const Target& target);

}  // namespace cleave::codegen::cpu
