#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plan/plan.h"
#include "plan/report/modules.h"

/// These are the figures that the terminal, the pictures and the page all show.
namespace cleave::plan {

/// Pictures leave out a smaller cost.
constexpr double kFewestFlopsShown = 1000;

/// Gives text such as "310" or "1.2 G".
std::string format_flops(double flops);
/// Gives text such as "12%" or "<1%".
std::string format_share(double part, double whole);
/// Gives text such as "1 node" or "3 nodes".
std::string count_of(std::size_t count, std::string_view noun);

/// Says whether the nodes whose FLOPs are not known cost so little that shares can be given.
bool has_shares(const Plan& plan);

/// Gives for each block, by id, the known FLOPs of the costliest path that enters it. Its nodes' shares are
/// taken of that, so each branch of an If adds up to the whole. It is empty unless `has_shares` holds.
std::vector<double> flops_by_path(const Plan& plan);

/// Says whether the node is a loop whose cost matters, so that readers must be told that it is counted once.
bool is_costly_loop(const Plan& plan, const graph::Node& node);

/// Returns the modules of all the graph's ops, with repeats merged.
Module modules_of(const Plan& plan);

/// Says for each node, by id, whether it only reads a shape, or computes integers from shapes and constants.
/// `types` is by value id.
std::vector<bool> find_shape_arithmetic(const graph::Graph& graph, std::span<const graph::Type> types);

/// A family is four or more values whose names agree up to a number, as "present.0.key" and "present.1.value"
/// do. Any other value is a family of one.
struct Family {
  /// This is a pattern such as "present.*", or the name of the only member.
  std::string name;
  /// These are positions in the list of names.
  std::vector<std::size_t> members;
};

/// The families are in the order of their first members.
std::vector<Family> find_families(std::span<const std::string> names);

/// Gives text such as "16 tensors, 18 MiB", or where a size is open, "16 tensors of float32[past + 1, 64]".
std::string describe_family(const Plan& plan, const Family& family, std::span<const graph::ValueId> values);

}  // namespace cleave::plan
