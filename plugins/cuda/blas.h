#pragma once

#include <cuda.h>

#include <map>
#include <memory>

#include "cleave/plugin.h"

struct cublasContext;

namespace cleave::cuda {

/// This is cuBLAS on one GPU. That GPU's context must be current in every call, and in the destructor.
class Blas {
 public:
  /// Returns whether cuBLAS multiplies this type on a GPU of this architecture.
  static bool takes(CleaveDType factors, int architecture);

  /// Throws if cuBLAS is not installed, or does not start.
  Blas();

  void multiply(CUstream stream, const CleaveProduct& product);
  /// Call this before the stream is destroyed.
  void forget(CUstream stream) { handles_.erase(stream); }

 private:
  using Handle = std::shared_ptr<cublasContext>;

  static Handle start();

  bool allows_tf32_;
  /// This one has shown that cuBLAS starts, and goes to the first stream.
  Handle spare_;
  /// Streams that share a handle share its workspace, and cuBLAS then does not promise the same result on
  /// every run.
  std::map<CUstream, Handle> handles_;
};

}  // namespace cleave::cuda
