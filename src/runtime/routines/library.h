#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tensor/routine.h"

namespace cleave::runtime {
class Workers;
}  // namespace cleave::runtime

namespace cleave::runtime::routines {

/// This is the `run` of a routine that can share its work among threads. The scheduler passes it the
/// session's workers, and any other caller runs it alone.
struct Divisible {
  std::vector<Tensor> (*run)(std::span<const Tensor> inputs, Workers* workers);

  std::vector<Tensor> operator()(std::span<const Tensor> inputs) const { return run(inputs, nullptr); }
};

/// Finds one of cleave's own routines. A routine depends only on its operands, so a bundle stores only its
/// name, and a name must never change its meaning. library.cpp lists each routine's operands.
std::optional<Routine> find(std::string_view name);

}  // namespace cleave::runtime::routines
