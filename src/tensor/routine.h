#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace cleave {

/// Plain code on the host, for an op that is not compiled: a rare one, or a plugin's.
struct Routine {
  std::string name;
  /// Leaves its inputs unchanged. Several threads may call it at once.
  std::function<std::vector<Tensor>(std::span<const Tensor>)> run;
  /// A routine with effects is never folded, merged, dropped or moved past another.
  bool has_effects = false;
};

}  // namespace cleave
