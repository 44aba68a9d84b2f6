#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "draw/looks.h"

namespace cleave::draw {

/// This says what an overview dwells on and what it folds away, both in a picture and in the page.
struct Emphasis {
  /// These large regions open into their modules. Of two that hold the same modules, only the first does.
  std::set<partition::RegionId> opened;
  /// These are the node ids of the Ifs that are a detail of a large model. They hold next to none of its work
  /// and weights, and no loop, transfer or change of device.
  std::set<std::int32_t> minor;
};

Emphasis find_emphasis(const Scene& scene);

/// Names the outermost modules that the nodes make up, such as "stft, encoder". It gives "" if most are in
/// none.
std::string name_contents(const Scene& scene, const std::vector<const graph::Node*>& nodes);

}  // namespace cleave::draw
