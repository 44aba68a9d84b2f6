#pragma once

#include <cuda.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "cleave/plugin.h"
#include "cuda/warnings.h"

namespace cleave::cuda {

/// A launcher queues runs of kernels on one GPU. When a run recurs with the same functions, grids and
/// arguments, it is made into a CUDA graph, which one call of the driver replays. The GPU's context must be
/// current in every call, and `forget` must be the last.
class Launcher {
 public:
  using Run = std::span<const CleaveLaunch* const>;

  explicit Launcher(Warnings& warnings);

  void launch(CUstream stream, Run run);
  /// Destroys the graphs. Call this before a module is unloaded, since a graph may use its functions.
  void forget();

 private:
  using Graph = std::shared_ptr<CUgraphExec_st>;

  struct Known {
    int plain_runs = 0;
    /// This says whether the run has come since the last sweep.
    bool is_recent = false;
    Graph graph;
    /// This is the run that the graph was made from. Another run may have the same hash.
    std::string text;
  };

  Known& recognise(Run run);
  void sweep();
  void launch_each(CUstream stream, Run run);
  Graph make_graph(Run run);
  /// The result points into `launch`, and lasts until the next call.
  CUDA_KERNEL_NODE_PARAMS parameters_of(const CleaveLaunch& launch);

  Warnings& warnings_;
  bool uses_graphs_;
  /// The key is the hash of a run's text.
  std::unordered_map<std::size_t, Known> known_;
  int graph_count_ = 0;
  int runs_since_sweep_ = 0;
  /// These two are kept between launches, so that a launch allocates nothing. The text is the latest run's.
  std::string text_;
  std::vector<void*> arguments_;
};

}  // namespace cleave::cuda
