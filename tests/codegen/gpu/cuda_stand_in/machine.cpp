#include "codegen/gpu/cuda_stand_in/machine.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace cleave::stand_in {
namespace {

/// Queues `work`, which may touch `ranges` and no other device memory.
CUresult enqueue(CUctx_st& context, CUstream stream, const std::vector<Range>& ranges,
                 std::function<void()> work) {
  std::vector<std::weak_ptr<Allocation>> used;
  for (const Range& range : ranges) {
    const auto next = context.memory.upper_bound(range.address);
    const auto holder = next == context.memory.begin() ? context.memory.end() : std::prev(next);
    if (holder == context.memory.end() ||
        range.address + range.size > holder->first + holder->second->size()) {
      violation("work is given a range that is not memory of its GPU");
    }
    used.push_back(holder->second);
  }
  stream->pending.emplace_back([&context, used, work = std::move(work)] {
    if (context.error != CUDA_SUCCESS) return;
    for (const auto& allocation : used) {
      if (allocation.expired()) violation("memory was freed before queued work used it");
      allocation.lock()->set_open(true);
    }
    work();
    for (const auto& allocation : used) allocation.lock()->set_open(false);
  });
  return CUDA_SUCCESS;
}

}  // namespace

/// Never destroyed, since a thread that has called back may still hold its lock at exit.
Machine& machine() {
  static auto* const kMachine = new Machine;
  return *kMachine;
}

bool is_refused() {
  if (machine().spared_calls < 0) return false;
  return --machine().spared_calls < 0;
}

CUresult enqueue_work(CUstream stream, const std::vector<Range>& ranges, std::function<void()> work) {
  return on_stream(stream, [&](CUctx_st& context) {
    return is_refused() ? CUDA_ERROR_OUT_OF_MEMORY : enqueue(context, stream, ranges, std::move(work));
  });
}

CUresult enqueue_copy(CUstream stream, void* to, const void* from, std::size_t size,
                      const std::vector<Range>& ranges) {
  return on_stream(stream, [&](CUctx_st& context) {
    if (is_refused()) return CUDA_ERROR_OUT_OF_MEMORY;
    std::vector<std::weak_ptr<std::vector<char>>> pinned;
    for (const void* side : {static_cast<const void*>(to), from}) {
      const auto next = context.pinned.upper_bound(side);
      if (next == context.pinned.begin()) continue;
      const auto& bytes = std::prev(next)->second;
      const auto offset = static_cast<std::size_t>(static_cast<const char*>(side) - bytes->data());
      if (offset >= bytes->size()) continue;
      if (offset + size > bytes->size()) violation("a copy runs past the end of pinned memory");
      pinned.push_back(bytes);
    }
    return enqueue(context, stream, ranges, [=] {
      if (!pinned.empty() && pinned.front().expired())
        violation("pinned memory was freed before a copy used it");
      std::memcpy(to, from, size);
    });
  });
}

CUresult read_launch(const CUctx_st& context, const CUDA_KERNEL_NODE_PARAMS& launch, KernelCall& call) {
  const std::array others = {launch.gridDimY, launch.gridDimZ, launch.blockDimY, launch.blockDimZ};
  if (std::ranges::count(others, 0U) != 0 || (launch.kernelParams != nullptr && launch.extra != nullptr))
    return CUDA_ERROR_INVALID_VALUE;
  if (std::ranges::max(others) > 1 || launch.sharedMemBytes != 0 || launch.extra != nullptr)
    return CUDA_ERROR_NOT_SUPPORTED;
  if (!context.functions.contains(launch.func) || launch.func->module.expired())
    return CUDA_ERROR_INVALID_HANDLE;
  const HostKernel& kernel = *launch.func->kernel;
  if (launch.gridDimX == 0 || launch.gridDimX >= 1U << 31 || launch.blockDimX == 0 ||
      launch.blockDimX > kernel.largest_block ||
      (launch.kernelParams == nullptr && !kernel.is_pointer.empty())) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  call = {*launch.func, launch.gridDimX, launch.blockDimX,
          std::vector<std::int64_t>(kernel.is_pointer.size())};
  for (std::size_t i = 0; i < call.arguments.size(); ++i)
    std::memcpy(&call.arguments[i], launch.kernelParams[i], sizeof(std::int64_t));
  return CUDA_SUCCESS;
}

CUresult enqueue_kernel(CUctx_st& context, CUstream stream, const KernelCall& call) {
  if (call.function.module.expired()) violation("a graph is launched after its module was unloaded");
  std::vector<Range> ranges;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    if (call.function.kernel->is_pointer[i])
      ranges.push_back({static_cast<CUdeviceptr>(call.arguments[i]), 1});
  }
  return enqueue(context, stream, ranges, [call, &context] {
    if (call.function.module.expired()) violation("a module was unloaded before its kernel ran");
    if (std::exchange(machine().fails_next_kernel, false)) context.error = CUDA_ERROR_LAUNCH_FAILED;
    for (unsigned block = 0; block < call.blocks && context.error == CUDA_SUCCESS; ++block) {
      if (!call.function.kernel->run_block(call.arguments.data(), block, call.threads))
        violation("threads miss a barrier");
    }
  });
}

/// Tests that open many sessions of one model compile it once.
std::shared_ptr<const HostModule> compile_for_host(const std::string& source) {
  constexpr std::size_t kKept = 4;
  static std::map<std::string, std::shared_ptr<const HostModule>> modules;
  if (const auto found = modules.find(source); found != modules.end()) return found->second;
  if (modules.size() == kKept) modules.clear();
  assemble_for_others(source);
  return modules[source] = std::make_shared<HostModule>(source);
}

void close(CUctx_st& context) {
  const bool is_empty = context.memory.empty() && context.pinned.empty() && context.streams.empty() &&
                        context.events.empty() && context.modules.empty() && context.library_handles == 0 &&
                        context.graphs.empty() && context.executables.empty();
  if (context.error == CUDA_SUCCESS && !is_empty) violation("a context is closed with resources left in it");
  context = {};
}

CUcontext current_context() { return current_contexts.empty() ? nullptr : current_contexts.back(); }

int architecture_of(CUcontext context) { return kArchitectures.at(context - machine().contexts.data()); }

void count(int Counts::* counter) {
  const std::lock_guard lock(machine().mutex);
  ++(machine().counts.*counter);
}

void count_library_handles(CUcontext context, int change) {
  const std::lock_guard lock(machine().mutex);
  context->library_handles += change;
}

Counts stand_in_counts() {
  const std::lock_guard lock(machine().mutex);
  Counts counts = machine().counts;
  for (const CUctx_st& context : machine().contexts) {
    counts.used_bytes += context.used_bytes;
    counts.open_contexts += context.retains > 0 ? 1 : 0;
    counts.live_graphs += static_cast<int>(context.executables.size());
  }
  return counts;
}

bool stand_in_refuse_call(int spared) {
  const std::lock_guard lock(machine().mutex);
  return std::exchange(machine().spared_calls, spared) >= 0;
}

void stand_in_set_memory(std::size_t bytes) {
  const std::lock_guard lock(machine().mutex);
  machine().memory_bytes = bytes;
}

void stand_in_fail_next_kernel() {
  const std::lock_guard lock(machine().mutex);
  machine().fails_next_kernel = true;
}

}  // namespace cleave::stand_in
