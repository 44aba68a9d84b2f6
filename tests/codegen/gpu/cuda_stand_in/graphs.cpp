// These are the driver's functions for graphs of kernels, with the rules that cuda.h gives for each.

#include <algorithm>
#include <set>

#include "codegen/gpu/cuda_stand_in/machine.h"

using namespace cleave::stand_in;

namespace {

/// Only edges order nodes. Of the nodes that are ready, this always takes the one that was added last.
std::vector<KernelCall> in_running_order(const CUgraph_st& graph) {
  std::vector<KernelCall> calls;
  std::set<CUgraphNode> done;
  while (done.size() < graph.nodes.size()) {
    const auto ready = std::find_if(graph.nodes.rbegin(), graph.nodes.rend(), [&](const auto& node) {
      return !done.contains(node.get()) &&
             std::ranges::all_of(node->dependencies, [&](CUgraphNode other) { return done.contains(other); });
    });
    done.insert(ready->get());
    calls.push_back((*ready)->call);
  }
  return calls;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-identifier-naming): NVIDIA's
// names.

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return in_context([&](CUctx_st& context) {
    if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
    if (is_refused()) return CUDA_ERROR_OUT_OF_MEMORY;
    *graph = enter(context.graphs, std::make_shared<CUgraph_st>());
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy(&CUctx_st::graphs, graph); }

CUresult cuGraphAddKernelNode(CUgraphNode* added, CUgraph graph, const CUgraphNode* dependencies,
                              size_t dependency_count, const CUDA_KERNEL_NODE_PARAMS* launch) {
  return in_context([&](CUctx_st& context) {
    if (!context.graphs.contains(graph) || (dependencies == nullptr && dependency_count != 0))
      return CUDA_ERROR_INVALID_VALUE;
    auto node = std::make_unique<CUgraphNode_st>();
    node->dependencies.assign(dependencies, dependencies + dependency_count);
    for (CUgraphNode other : node->dependencies) {
      const bool is_of_graph =
          std::ranges::any_of(graph->nodes, [&](const auto& each) { return each.get() == other; });
      if (!is_of_graph || std::ranges::count(node->dependencies, other) > 1) return CUDA_ERROR_INVALID_VALUE;
    }
    if (const CUresult fault = read_launch(context, *launch, node->call)) return fault;
    if (is_refused()) return CUDA_ERROR_OUT_OF_MEMORY;
    *added = graph->nodes.emplace_back(std::move(node)).get();
    return CUDA_SUCCESS;
  });
}

/// The result is a snapshot, which outlives the graph and does not see its later changes.
CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return in_context([&](CUctx_st& context) {
    if (!context.graphs.contains(graph)) return CUDA_ERROR_INVALID_VALUE;
    if (flags != 0) return CUDA_ERROR_NOT_SUPPORTED;
    if (is_refused()) return CUDA_ERROR_OUT_OF_MEMORY;
    *executable = enter(context.executables,
                        std::make_shared<CUgraphExec_st>(CUgraphExec_st{in_running_order(*graph)}));
    ++machine().counts.instantiated_graphs;
    return CUDA_SUCCESS;
  });
}

/// Launches that are queued still run.
CUresult cuGraphExecDestroy(CUgraphExec executable) { return destroy(&CUctx_st::executables, executable); }

/// The nodes keep the addresses that they were given, so memory that has been freed since is a violation.
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return on_stream(stream, [&](CUctx_st& context) {
    if (!context.executables.contains(executable)) violation("a graph is launched that its context lacks");
    if (is_refused()) return CUDA_ERROR_OUT_OF_MEMORY;
    if (executable->end.stream.get() != stream)
      stream->pending.emplace_back([earlier = executable->end] { earlier.wait(); });
    for (const KernelCall& call : executable->calls) enqueue_kernel(context, stream, call);
    executable->end = {context.streams[stream], stream->queued()};
    ++machine().counts.graph_launches;
    return CUDA_SUCCESS;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-identifier-naming)
