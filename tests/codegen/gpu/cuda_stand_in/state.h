#pragma once

#include <cuda.h>
#include <sys/mman.h>

#include <chrono>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "codegen/gpu/cuda_stand_in/host_module.h"
#include "codegen/gpu/cuda_stand_in/internals.h"

// The structs behind the handles that cuda.h declares.

struct CUstream_st {
  std::deque<std::function<void()>> pending;
  /// How much of its work has run.
  std::size_t done = 0;

  std::size_t queued() const { return done + pending.size(); }
  void run_until(std::size_t position) {
    while (done < position) {
      const std::function<void()> work = std::move(pending.front());
      pending.pop_front();
      ++done;
      work();
    }
  }
};

struct CUevent_st {
  std::shared_ptr<CUstream_st> stream;
  std::size_t position = 0;
  /// Null if it keeps no time.
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
  bool blocks = false;

  void wait() const {
    if (stream != nullptr) stream->run_until(position);
  }
};

struct CUfunc_st {
  const cleave::stand_in::HostKernel* kernel = nullptr;
  std::weak_ptr<CUmod_st> module;
};

struct CUmod_st {
  std::shared_ptr<const cleave::stand_in::HostModule> code;
};

namespace cleave::stand_in {

/// This is a launch with a copy of its arguments.
struct KernelCall {
  CUfunc_st function;
  unsigned blocks = 0;
  unsigned threads = 0;
  std::vector<std::int64_t> arguments;
};

}  // namespace cleave::stand_in

struct CUgraphNode_st {
  cleave::stand_in::KernelCall call;
  std::vector<CUgraphNode> dependencies;
};

struct CUgraph_st {
  std::vector<std::unique_ptr<CUgraphNode_st>> nodes;
};

struct CUgraphExec_st {
  /// These are in the order in which they run.
  std::vector<cleave::stand_in::KernelCall> calls;
  /// This is the end of its latest launch, which the next must wait for on any stream.
  CUevent_st end;
};

namespace cleave::stand_in {

/// Device memory. It ends at a page that nothing may touch, and is closed to the host but while work uses it.
class Allocation {
 public:
  explicit Allocation(std::size_t size)
      : size_(size),
        pages_((size + kPage - 1) / kPage * kPage),
        mapping_(static_cast<char*>(
            mmap(nullptr, pages_ + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    if (mapping_ == MAP_FAILED) violation("the host is out of memory");
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { munmap(mapping_, pages_ + 2 * kPage); }

  CUdeviceptr address() const {
    return reinterpret_cast<CUdeviceptr>(mapping_ + kPage + pages_ - size_) / kAlignment * kAlignment;
  }
  std::size_t size() const { return size_; }
  void set_open(bool open) const {
    mprotect(mapping_ + kPage, pages_, open ? PROT_READ | PROT_WRITE : PROT_NONE);
  }

 private:
  /// A multiple of every host's page size.
  static constexpr std::size_t kPage = 1 << 16;
  static constexpr std::size_t kAlignment = 256;

  std::size_t size_;
  std::size_t pages_;
  char* mapping_;
};

/// The live objects of one kind in one context.
template <typename T>
using Registry = std::map<T*, std::shared_ptr<T>>;

template <typename T>
T* enter(Registry<T>& registry, std::shared_ptr<T> object) {
  T* handle = object.get();
  registry[handle] = std::move(object);
  return handle;
}

}  // namespace cleave::stand_in

struct CUctx_st {
  int retains = 0;
  /// Sticks once a kernel has failed.
  CUresult error = CUDA_SUCCESS;
  std::size_t used_bytes = 0;
  std::map<CUdeviceptr, std::shared_ptr<cleave::stand_in::Allocation>> memory;
  /// Where each block starts, and its bytes.
  std::map<const void*, std::shared_ptr<std::vector<char>>> pinned;
  int library_handles = 0;
  cleave::stand_in::Registry<CUstream_st> streams;
  cleave::stand_in::Registry<CUevent_st> events;
  cleave::stand_in::Registry<CUmod_st> modules;
  cleave::stand_in::Registry<CUfunc_st> functions;
  cleave::stand_in::Registry<CUgraph_st> graphs;
  cleave::stand_in::Registry<CUgraphExec_st> executables;
};
