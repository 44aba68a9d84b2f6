#include "cuda/launcher.h"

#include <limits>
#include <stdexcept>

#include "cuda/driver.h"
#include "cuda/variables.h"

namespace cleave::cuda {
namespace {

/// Launching a graph costs about as much as launching a kernel, so a shorter run has little to gain.
constexpr std::size_t kShortestGraph = 3;
/// Making a graph costs more than launching its kernels, so a run must first show that it recurs.
constexpr int kPlainRuns = 2;
/// Graphs take the device's memory. Beyond this many no more are made, since a long cycle of runs would
/// otherwise replace each graph before it was used again.
constexpr int kMostGraphs = 256;
/// A run is forgotten if it does not come between two sweeps.
constexpr int kRunsPerSweep = 4096;

template <typename T>
void append(std::string& text, const T* values, std::size_t count = 1) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): handles are compared by their bits.
  if (count != 0) text.append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

}  // namespace

Launcher::Launcher(Warnings& warnings)
    : warnings_(warnings), uses_graphs_(!variable_is("CLEAVE_CUDA_GRAPHS", "0")) {}

void Launcher::launch(CUstream stream, Run run) {
  if (!uses_graphs_ || run.size() < kShortestGraph) return launch_each(stream, run);
  Known& known = recognise(run);
  const bool is_replayed =
      known.graph ? known.text == text_ : known.plain_runs == kPlainRuns && graph_count_ < kMostGraphs;
  if (!is_replayed) {
    launch_each(stream, run);
    if (known.plain_runs < kPlainRuns) ++known.plain_runs;
    return;
  }
  try {
    if (!known.graph) {
      known.graph = make_graph(run);
      known.text = text_;
      ++graph_count_;
    }
    check(driver().cuGraphLaunch(known.graph.get(), stream), "cuGraphLaunch");
  } catch (const std::runtime_error& refusal) {
    // If this fails too, graphs were not the cause.
    launch_each(stream, run);
    warnings_.add(std::string("kernels are launched one by one, since the driver refused a CUDA graph: ") +
                  refusal.what());
    uses_graphs_ = false;
    forget();
  }
}

void Launcher::forget() {
  known_.clear();
  graph_count_ = 0;
}

Launcher::Known& Launcher::recognise(Run run) {
  if (++runs_since_sweep_ == kRunsPerSweep) sweep();
  text_.clear();
  for (const CleaveLaunch* launch : run) {
    // A function fixes the number of its arguments, so the text can be read in only one way.
    append(text_, &launch->function);
    append(text_, &launch->groups);
    append(text_, &launch->group_size);
    append(text_, launch->buffers, launch->buffer_count);
    append(text_, launch->scalars, launch->scalar_count);
  }
  Known& known = known_[std::hash<std::string>()(text_)];
  known.is_recent = true;
  return known;
}

void Launcher::sweep() {
  std::erase_if(known_, [](const auto& entry) { return !entry.second.is_recent; });
  runs_since_sweep_ = 0;
  graph_count_ = 0;
  for (auto& [hash, known] : known_) {
    known.is_recent = false;
    if (known.graph) ++graph_count_;
  }
}

void Launcher::launch_each(CUstream stream, Run run) {
  for (const CleaveLaunch* launch : run) {
    const CUDA_KERNEL_NODE_PARAMS kernel = parameters_of(*launch);
    check(driver().cuLaunchKernel(kernel.func, kernel.gridDimX, 1, 1, kernel.blockDimX, 1, 1, 0, stream,
                                  kernel.kernelParams, nullptr),
          "cuLaunchKernel");
  }
}

/// The nodes are added one by one, and not captured from the stream. A capture could be broken by what other
/// threads of the embedding program do meanwhile.
Launcher::Graph Launcher::make_graph(Run run) {
  CUgraph draft = nullptr;
  check(driver().cuGraphCreate(&draft, 0), "cuGraphCreate");
  const std::shared_ptr<CUgraph_st> owner(draft, driver().cuGraphDestroy);
  CUgraphNode last = nullptr;
  for (const CleaveLaunch* launch : run) {
    const CUDA_KERNEL_NODE_PARAMS kernel = parameters_of(*launch);
    CUgraphNode node = nullptr;
    const bool is_first = last == nullptr;
    check(driver().cuGraphAddKernelNode(&node, draft, is_first ? nullptr : &last, is_first ? 0 : 1, &kernel),
          "cuGraphAddKernelNode");
    last = node;
  }
  CUgraphExec graph = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&graph, draft, 0), "cuGraphInstantiate");
  // A graph may be destroyed while it is queued. The driver then frees it when it has run.
  return {graph, driver().cuGraphExecDestroy};
}

CUDA_KERNEL_NODE_PARAMS Launcher::parameters_of(const CleaveLaunch& launch) {
  if (launch.groups > std::numeric_limits<std::int32_t>::max())
    throw std::runtime_error("a launch of " + std::to_string(launch.groups) + " blocks is over CUDA's limit");
  // The driver only reads through these. A buffer's handle has the bits of its address.
  arguments_.clear();
  for (std::size_t i = 0; i < launch.buffer_count; ++i)
    arguments_.push_back(static_cast<void*>(const_cast<CleaveBuffer**>(&launch.buffers[i])));
  for (std::size_t i = 0; i < launch.scalar_count; ++i)
    arguments_.push_back(const_cast<std::int64_t*>(&launch.scalars[i]));
  return {.func = reinterpret_cast<CUfunction>(launch.function),
          .gridDimX = static_cast<unsigned>(launch.groups),
          .gridDimY = 1,
          .gridDimZ = 1,
          .blockDimX = static_cast<unsigned>(launch.group_size),
          .blockDimY = 1,
          .blockDimZ = 1,
          .kernelParams = arguments_.data()};
}

}  // namespace cleave::cuda
