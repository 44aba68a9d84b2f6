#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

/// What nodes do besides giving their outputs, and the order that follows from it.
namespace cleave::graph {

/// As CleaveEffect, in plugin.h, defines them.
enum class Effect : std::uint8_t { Pure, Creates, Reads, Fills, Updates, External };

using EffectOf = std::function<Effect(const Node&)>;

/// The name of the resource that a node creates. Nodes that share a resource give the same.
std::string resource_name(const Node& creator);

/// All by node id, and all empty for a pure graph. A control node has the effects of the nodes inside it.
struct Effects {
  /// The nodes of the same block that must run first, although the node may read nothing of theirs.
  std::map<std::int32_t, std::vector<std::int32_t>> follows;
  /// Those that some node follows.
  std::set<std::int32_t> followed;
  /// Those that create or change something.
  std::set<std::int32_t> acting;
  /// Those that create or fill a resource.
  std::set<std::int32_t> preparing;
  /// Those that are neither pure nor preparing, and so belong to each call.
  std::set<std::int32_t> per_call;
  /// The nodes of the top block that run once, before the first call. See `settle_effects`.
  std::set<std::int32_t> in_init;

  std::span<const std::int32_t> before(const Node& node) const;
};

/// Nodes that touch a resource go by their ids, or by `precedence`, which is by id, if that is given. Readers
/// of a resource need no order among themselves. A handle that does not come straight from its creator may
/// stand for any resource.
Effects find_effects(const Graph& graph, const EffectOf& effect_of, std::span<const std::int32_t> precedence);

/// Moves each node behind those that it follows, and finds the nodes of `init`: the marked ones, those that
/// prepare a resource and depend on no input, and all that these need. Rejects an order that cannot be kept.
void settle_effects(Graph& graph, Effects& effects);

}  // namespace cleave::graph
