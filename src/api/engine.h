#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "tensor/tensor.h"

namespace cleave::runtime {
class CustomOps;
class Device;
}  // namespace cleave::runtime

namespace cleave::api {

struct EngineOptions {
  /// The devices in use. The first is null, and stands for the host.
  std::vector<std::shared_ptr<runtime::Device>> devices{nullptr};
  /// Each node's index into `devices`, by id. Empty means the host.
  std::vector<std::int32_t> placement;
  /// 0 means one for each core.
  int threads = 0;
  /// Uses the interpreter, and no device.
  bool reference = false;
  /// Compiles in the counters that `Engine::counts` reports.
  bool count = false;
  /// Times each kernel, which slows the calls.
  bool time = false;
  /// The longest that one call may run.
  std::optional<std::chrono::duration<double>> timeout;
  /// The plugins' ops with their resources, if any.
  std::shared_ptr<runtime::CustomOps> custom_ops;
};

/// What really ran, over all calls so far.
struct Counts {
  struct Transfer {
    std::string value;
    std::int32_t from = 0;
    std::int32_t to = 0;
    std::int64_t count = 0;
    std::int64_t bytes = 0;
  };

  struct Kernel {
    /// The id of the node that it does most for, or -1.
    std::int32_t node = -1;
    std::int32_t device = 0;
    std::string loops;
    std::int64_t runs = 0;
    double seconds = 0;
    double operations = 0;
  };

  /// How often each of the graph's blocks was entered, by id.
  std::vector<std::int64_t> blocks;
  /// By device.
  std::vector<std::int64_t> launches;
  std::vector<Transfer> transfers;
  std::vector<Kernel> kernels;
  std::int64_t calls = 0;
  std::int64_t compilations = 0;
};

/// Runs one graph, compiling it for the shapes that it meets. Several threads may call it at once.
class Engine {
 public:
  Engine(std::shared_ptr<const graph::Graph> graph, EngineOptions options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  /// Takes and gives tensors in the graph's order, and rejects inputs that do not have their declared types.
  /// No output shares memory with an input, a weight, or the outputs of another call.
  std::vector<Tensor> run(std::span<const Tensor> inputs);

  Counts counts() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace cleave::api
