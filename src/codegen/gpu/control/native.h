#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "codegen/gpu/generate.h"
#include "runtime/program.h"

namespace cleave::codegen::gpu {

/// A Branch or Loop that was taken out of the program, to be one kernel that one group of threads runs.
struct NativeUnit {
  /// One launch of a loop goes on from the iterations that are `done`, and runs at most `trips` more. Its
  /// stacks hold only those.
  struct Chunk {
    std::int64_t trips = 0;
    runtime::Slot done = 0;
    /// These two are outputs: the iterations that are done after it, and whether the loop has more to do.
    runtime::Slot done_after = 0;
    runtime::Slot goes_on = 0;
  };

  runtime::Step control;
  /// Its arguments are symbols, and its first fault is the first that the control can report.
  runtime::Launch call;
  std::optional<Chunk> chunk;
  /// By counter, the output that says how often it was counted.
  std::map<int, runtime::Slot> counts;
};

/// The key is the number of the unit's entry among the kernels, which holds only its signature.
using NativeUnits = std::map<int, NativeUnit>;

/// Replaces each outermost Branch or Loop that is small and wholly on one device by launches of one kernel.
/// An iteration then costs a few barriers, and not a launch for each of its kernels and a read of its
/// predicate. The host repeats the launch for a long loop, so that a timeout can end it.
///
///     loop over s0 from %0 into %3              loop over s1 from %0, 0 into %3, %4
///       launch kernel 0(%1) into %2       =>      launch kernel 1(%5, %6) into %7, %8, %9
///       repeat if %2                              repeat if %9
///
/// A Branch on a predicate of the host stays, as do the controls that count their runs if `stepwise`.
NativeUnits extract_natives(runtime::Program& program, std::vector<kernel::Kernel>& kernels, bool stepwise);

struct NativeFunction {
  Function function;
  /// The function takes a scratch buffer of this size after the outputs of its call.
  std::int64_t scratch_bytes = 0;
};

/// Writes a function with the arguments that `generate` describes.
NativeFunction generate_native(const runtime::Program& program, const NativeUnit& unit,
                               std::span<const kernel::Kernel> kernels, Language language,
                               std::string_view name, bool is_gated);

}  // namespace cleave::codegen::gpu
