#include "graph/probe.h"

#include <utility>

namespace cleave::graph {

Routine routine_of(const Probe& probe, std::vector<std::size_t> part_counts, bool replaces) {
  const auto show = [&probe, part_counts = std::move(part_counts), replaces](std::span<const Tensor> parts) {
    std::vector<Tensor> tensors(part_counts.size());
    std::vector<const Tensor*> shown(part_counts.size());
    for (std::size_t i = 0; i < shown.size(); parts = parts.subspan(part_counts[i++])) {
      if (part_counts[i] == 0) continue;
      tensors[i] = part_counts[i] == 1 ? parts[0] : parts[0].reshaped(parts[1].to_integers());
      shown[i] = &tensors[i];
    }
    if (replaces) return std::vector{probe.replace(shown)};
    probe.replace ? void(probe.replace(shown)) : probe.look(shown);
    return std::vector<Tensor>();
  };
  return {kProbeRoutine, show, /*has_effects=*/true};
}

}  // namespace cleave::graph
