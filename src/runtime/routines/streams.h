#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "tensor/routine.h"

namespace cleave::runtime::routines {

inline bool is_random(const Routine& routine) {
  return routine.name == "random_key" || routine.name == "normal" || routine.name == "uniform";
}

/// A random routine holds its place in its stream of numbers. All code that is compiled from one node must
/// call the same routine, or the stream would start again with each variant.
class RandomStreams {
 public:
  /// For a random routine, this returns the first routine of the same name that it was given for this node.
  /// It returns any other routine as it is.
  std::shared_ptr<const Routine> share(std::shared_ptr<const Routine> routine, std::int32_t node) {
    if (!is_random(*routine)) return routine;
    return routines_.try_emplace({node, routine->name}, routine).first->second;
  }

 private:
  std::map<std::pair<std::int32_t, std::string>, std::shared_ptr<const Routine>> routines_;
};

}  // namespace cleave::runtime::routines
