// This file compares a model with the interpreter, or with another model.

#include <algorithm>
#include <map>

#include "driver/open_session.h"
#include "graph/notes.h"
#include "inspect/verify/comparison.h"
#include "inspect/verify/narrow.h"
#include "lower/lower.h"
#include "support/error.h"

namespace cleave::inspect {
namespace {

/// A node's seed comes from its op and from its place among the nodes with that op, so two models draw the
/// same numbers too.
void seed_nodes(const graph::Graph& graph, graph::Block& block, std::map<std::string, int>& counts) {
  for (graph::Node& node : block.nodes) {
    for (graph::Block& inner : node.blocks) seed_nodes(graph, inner, counts);
    if (!lower::draws_numbers(graph, node)) continue;
    const auto seed = static_cast<double>((1000 * node.op.size()) + counts[node.op]++);
    node.attributes.try_emplace(std::string(graph::kSeed), seed);
  }
}

driver::Model with_seeds(driver::Model model) {
  graph::Graph graph = *model.graph;
  std::map<std::string, int> counts;
  seed_nodes(graph, graph.body, counts);
  model.graph = std::make_shared<const graph::Graph>(std::move(graph));
  return model;
}

Verdict compare_regions(const Contestants& contestants, Gather gather, Calls& calls) {
  Comparison comparison(contestants);
  for (const Pairing::Values pair : comparison.pairing().values) {
    comparison.watch(pair, /*may_steer=*/false, [&](const Sighting& seen) {
      comparison.judge().check_value(seen.value, seen.iteration, seen.found, seen.expected);
      return false;
    });
  }
  calls = gather(comparison.ours().graph());
  session::Session unwatched = driver::open_session(contestants.model, contestants.options.session);
  return comparison.finish(calls, &unwatched);
}

Verdict verify(const Contestants& contestants, Gather gather) {
  Calls calls;
  Verdict verdict = compare_regions(contestants, gather, calls);
  if (verdict.first) return narrow(std::move(verdict), contestants, calls);
  if (verdict.comparisons == 0) reject("the two models have nothing to compare");
  return verdict;
}

session::SessionOptions on_the_cpu(const session::SessionOptions& like, bool reference) {
  return {.plan = {.device = "cpu"},
          .plugins = like.plugins,
          .threads = like.threads,
          .reference = reference,
          .timeout = like.timeout};
}

}  // namespace

Verdict verify_with_interpreter(const driver::Model& model, Gather gather, const VerifyOptions& options) {
  const driver::Model seeded = with_seeds(model);
  return verify({seeded, seeded, on_the_cpu(options.session, true), options}, gather);
}

Verdict verify_with_model(const driver::Model& model, const driver::Model& other, Gather gather,
                          const VerifyOptions& options) {
  return verify(
      {with_seeds(model), with_seeds(other), on_the_cpu(options.session, options.session.reference), options},
      gather);
}

}  // namespace cleave::inspect
