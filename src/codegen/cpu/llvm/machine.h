#pragma once

#include <cstdint>
#include <string>

#include "codegen/cpu/llvm/code.h"
#include "codegen/cpu/llvm/target.h"
#include "support/files/disk_cache.h"

namespace cleave::codegen::cpu {

/// Returns, in LLVM's spelling, the optional instructions that Linux's AT_HWCAP and AT_HWCAP2 allow or rule
/// out on AArch64. LLVM infers them from the core's name. But it does not know every core, and a kernel or a
/// hypervisor may disable what a core has, as many do with SVE.
std::string aarch64_features(std::uint64_t hwcap, std::uint64_t hwcap2);

enum class Output : std::uint8_t { Object, Assembly, Ir };

/// Optimises the functions that `write` emits, and gives their position-independent machine code.
/// The cache's keys cover the functions, the target and the version of LLVM.
std::string compile_module(const Target& target, Output output, const DiskCache& cache,
                           FunctionRef<void(Code&)> write);

}  // namespace cleave::codegen::cpu
