#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "draw/looks.h"
#include "plan/report/modules.h"

namespace cleave::draw {

/// A region with this many nodes opens into its modules without being asked.
constexpr std::size_t kLargeRegion = 32;

/// This is what a module opens into.
struct Parts {
  struct Part {
    /// This is null for nodes that are in none of the module's children.
    const plan::Module* module = nullptr;
    std::vector<const graph::Node*> nodes;
    /// One of the module's results comes from this part, and passes through no other.
    bool gives_result = false;
  };

  /// Data flows from the earlier part to the later one.
  struct Link {
    std::size_t from = 0;
    std::size_t to = 0;
    /// Data flows back too, as it does between two kinds of layer that take turns.
    bool is_mutual = false;
    /// Other links lead the same way.
    bool is_implied = false;
  };

  std::vector<Part> parts;
  std::vector<Link> links;
  /// These nodes are in no part. They are shape arithmetic, or were left out as too cheap.
  std::vector<const graph::Node*> others;
};

/// This says what becomes of a module's own nodes.
struct Looseness {
  /// If there are more than this, those that follow the same child share a part.
  std::size_t most_apart = 0;
  /// A node that costs no more than this is left out, and links lead through it.
  double negligible = -1;
};

/// Says whether the module has parts other than single nodes, and few enough to be drawn.
bool has_parts(const Scene& scene, const plan::Module& module);

/// Splits a module into its children and its own nodes.
Parts parts_of(const Scene& scene, const plan::Module& module, Looseness looseness,
               std::span<const graph::ValueId> results = {});

/// Returns the region's modules. If one module holds the whole region, it returns that one, unless that
/// module is a large part of a larger model, which the reader may want to move.
plan::Module modules_in(const plan::Plan& plan, partition::RegionId id, plan::Repeats repeats);

}  // namespace cleave::draw
