#include "cuda/blas.h"

#include <cublas_v2.h>

#include <utility>

#include "boundary.h"
#include "cuda/library.h"
#include "cuda/variables.h"

namespace cleave::cuda {
namespace {

struct Cublas : Library {
  Cublas() : Library({"cuBLAS", "libcublas.so." CUDA_MAJOR, "nvidia-cublas"}) {}

  CLEAVE_IMPORT(cublasCreate);
  CLEAVE_IMPORT(cublasDestroy);
  CLEAVE_IMPORT(cublasGetStatusName);
  CLEAVE_IMPORT(cublasSetMathMode);
  CLEAVE_IMPORT(cublasSetStream);

  /// In C++, cuBLAS's header adds an overload with an older kind of compute type. This type selects the
  /// function that the library exports.
  using Gemm = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                                  const void*, const void*, cudaDataType, int, long long, const void*,
                                  cudaDataType, int, long long, const void*, void*, cudaDataType, int,
                                  long long, int, cublasComputeType_t, cublasGemmAlgo_t);
  static_assert(requires { static_cast<Gemm>(&::cublasGemmStridedBatchedEx); });
  Gemm gemm = reinterpret_cast<Gemm>(find("cublasGemmStridedBatchedEx"));
};

const Cublas& cublas() {
  static const Cublas kCublas;
  return kCublas;
}

void check(cublasStatus_t code, const char* call) {
  if (code == CUBLAS_STATUS_SUCCESS) return;
  const std::string message = std::string(call) + " failed with " + cublas().cublasGetStatusName(code);
  if (code == CUBLAS_STATUS_ALLOC_FAILED) throw plugin::OutOfMemory(message);
  throw std::runtime_error(message);
}

/// This describes matrices as cuBLAS sees them. It reads by columns, so matrices that are stored by rows look
/// transposed.
struct Operand {
  explicit Operand(const CleaveMatrices& matrices)
      : operation(matrices.by_columns != 0 ? CUBLAS_OP_T : CUBLAS_OP_N),
        pitch(static_cast<int>(matrices.pitch)),
        stride(matrices.stride) {
    const CleaveDType dtype = matrices.dtype;
    const int size = dtype == CLEAVE_FLOAT64 ? 8 : dtype == CLEAVE_FLOAT32 ? 4 : 2;
    type = size == 8                 ? CUDA_R_64F
           : size == 4               ? CUDA_R_32F
           : dtype == CLEAVE_FLOAT16 ? CUDA_R_16F
                                     : CUDA_R_16BF;
    // A buffer's handle has the bits of its address.
    address = reinterpret_cast<char*>(matrices.buffer) + matrices.offset * size;
  }

  cublasOperation_t operation;
  int pitch;
  long long stride;
  cudaDataType type;
  void* address;
};

}  // namespace

Blas::Blas() : allows_tf32_(variable_is("CLEAVE_TF32", "1")), spare_(start()) {}

Blas::Handle Blas::start() {
  cublasHandle_t created = nullptr;
  check(cublas().cublasCreate(&created), "cublasCreate");
  Handle handle(created, cublas().cublasDestroy);
  // Without this mode, cuBLAS may round partial sums to the type of a 16-bit result.
  check(cublas().cublasSetMathMode(created, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "cublasSetMathMode");
  return handle;
}

bool Blas::takes(CleaveDType factors, int architecture) {
  constexpr int kFirstWithBFloat16 = 80;
  if (factors == CLEAVE_BFLOAT16) return architecture >= kFirstWithBFloat16;
  return factors == CLEAVE_FLOAT16 || factors == CLEAVE_FLOAT32 || factors == CLEAVE_FLOAT64;
}

void Blas::multiply(CUstream stream, const CleaveProduct& product) {
  Handle& handle = handles_[stream];
  if (!handle) {
    Handle fresh = spare_ ? std::exchange(spare_, nullptr) : start();
    check(cublas().cublasSetStream(fresh.get(), stream), "cublasSetStream");
    handle = std::move(fresh);
  }

  // The transposed result is the product of the transposed factors, in the other order.
  const Operand a(product.right);
  const Operand b(product.left);
  const Operand c(product.result);
  const auto call = [&](auto one, cublasComputeType_t sums) {
    const decltype(one) zero = 0;
    check(
        cublas().gemm(handle.get(), a.operation, b.operation, static_cast<int>(product.columns),
                      static_cast<int>(product.rows), static_cast<int>(product.terms), &one, a.address,
                      a.type, a.pitch, a.stride, b.address, b.type, b.pitch, b.stride, &zero, c.address,
                      c.type, c.pitch, c.stride, static_cast<int>(product.batch), sums, CUBLAS_GEMM_DEFAULT),
        "cublasGemmStridedBatchedEx");
  };
  if (a.type == CUDA_R_64F) return call(1.0, CUBLAS_COMPUTE_64F);
  call(1.0F, a.type == CUDA_R_32F && allows_tf32_ ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
}

}  // namespace cleave::cuda
