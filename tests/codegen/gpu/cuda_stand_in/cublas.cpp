// cuBLAS's products as plain loops over matrices that are stored by columns.

#include <cublas_v2.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>

#include "codegen/gpu/cuda_stand_in/internals.h"

struct cublasContext {  // NOLINT(readability-identifier-naming): NVIDIA's name.
  CUcontext context;
  CUstream stream = nullptr;
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
};

namespace cleave::stand_in {
namespace {

/// One of a batch, as the product sees it: after any transposing.
struct Matrix {
  void* data;
  cudaDataType type;
  bool is_transposed;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  std::int64_t stride;

  std::int64_t element_size() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }
  bool is_valid() const { return leading >= std::max<std::int64_t>(1, is_transposed ? columns : rows); }
  std::int64_t index(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return batch * stride + (is_transposed ? row * leading + column : column * leading + row);
  }
  Range range(std::int64_t batches) const {
    const auto address = reinterpret_cast<CUdeviceptr>(data);
    if (address % element_size() != 0) violation("a matrix is not aligned");
    return {address,
            static_cast<std::size_t>((index(batches - 1, rows - 1, columns - 1) + 1) * element_size())};
  }

  template <typename Action>
  auto visit(std::int64_t at, const Action& action) const {
    if (type == CUDA_R_64F) return action(static_cast<double*>(data)[at]);
    if (type == CUDA_R_32F) return action(static_cast<float*>(data)[at]);
    if (type == CUDA_R_16F) return action(static_cast<__half*>(data)[at]);
    return action(static_cast<__nv_bfloat16*>(data)[at]);
  }
  double get(std::int64_t at) const {
    return visit(at, []<typename T>(T& element) -> double {
      return static_cast<std::conditional_t<sizeof(T) == 2, float, T>>(element);
    });
  }
  void set(std::int64_t at, double value) const {
    visit(at, [&]<typename T>(T& element) { element = static_cast<T>(value); });
  }
};

/// TF32 keeps ten bits of the fraction.
double to_tf32(double value) {
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(static_cast<float>(value)) + 0x1000U) & ~0x1fffU);
}

bool is_supported(cublasComputeType_t sums, cudaDataType factors, cudaDataType result, int architecture) {
  if (sums == CUBLAS_COMPUTE_64F) return factors == CUDA_R_64F && result == CUDA_R_64F;
  if (sums == CUBLAS_COMPUTE_32F_FAST_TF32) return factors == CUDA_R_32F && result == CUDA_R_32F;
  const bool is_known =
      factors == CUDA_R_32F || factors == CUDA_R_16F || (factors == CUDA_R_16BF && architecture >= 80);
  return sums == CUBLAS_COMPUTE_32F && is_known && (result == factors || result == CUDA_R_32F);
}

std::vector<double> read(const Matrix& matrix, std::int64_t batch, bool is_tf32) {
  std::vector<double> values(matrix.rows * matrix.columns);
  for (std::int64_t at = 0; at < std::ssize(values); ++at) {
    const double value = matrix.get(matrix.index(batch, at / matrix.columns, at % matrix.columns));
    values[at] = is_tf32 ? to_tf32(value) : value;
  }
  return values;
}

void multiply(const Matrix& a, const Matrix& b, const Matrix& c, std::int64_t batch, double alpha,
              double beta, bool is_tf32) {
  const std::vector<double> left = read(a, batch, is_tf32);
  const std::vector<double> right = read(b, batch, is_tf32);
  for (std::int64_t i = 0; i < c.rows; ++i) {
    std::vector<double> sums(c.columns);
    for (std::int64_t k = 0; k < a.columns; ++k) {
      for (std::int64_t j = 0; j < c.columns; ++j)
        sums[j] += left[i * a.columns + k] * right[k * c.columns + j];
    }
    for (std::int64_t j = 0; j < c.columns; ++j) {
      const std::int64_t at = c.index(batch, i, j);
      c.set(at, alpha * sums[j] + (beta == 0 ? 0 : beta * c.get(at)));
    }
  }
}

std::atomic<bool> cublas_is_broken = false;

void check_context(cublasHandle_t handle) {
  if (handle->context != current_context()) violation("cuBLAS is called outside its handle's context");
}

}  // namespace

void stand_in_break_cublas(bool is_broken) { cublas_is_broken = is_broken; }

}  // namespace cleave::stand_in

using namespace cleave::stand_in;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-identifier-naming): NVIDIA's
// names.

const char* cublasGetStatusName(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE     ? "CUBLAS_STATUS_INVALID_VALUE"
         : status == CUBLAS_STATUS_NOT_INITIALIZED ? "CUBLAS_STATUS_NOT_INITIALIZED"
         : status == CUBLAS_STATUS_NOT_SUPPORTED   ? "CUBLAS_STATUS_NOT_SUPPORTED"
                                                   : "CUBLAS_STATUS_EXECUTION_FAILED";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  // The real one would quietly take the first GPU.
  if (current_context() == nullptr) violation("cuBLAS is started with no context");
  if (cublas_is_broken) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasContext{current_context()};
  count_library_handles(current_context(), 1);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  check_context(handle);
  count_library_handles(handle->context, -1);
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  check_context(handle);
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  check_context(handle);
  handle->mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t a_op,
                                          cublasOperation_t b_op, int m, int n, int k, const void* alpha,
                                          const void* a_data, cudaDataType a_type, int lda,
                                          long long a_stride, const void* b_data, cudaDataType b_type,
                                          int ldb, long long b_stride, const void* beta, void* c_data,
                                          cudaDataType c_type, int ldc, long long c_stride, int batches,
                                          cublasComputeType_t sums, cublasGemmAlgo_t /*algorithm*/) {
  check_context(handle);
  const Matrix a{const_cast<void*>(a_data), a_type, a_op != CUBLAS_OP_N, m, k, lda, a_stride};
  const Matrix b{const_cast<void*>(b_data), b_type, b_op != CUBLAS_OP_N, k, n, ldb, b_stride};
  const Matrix c{c_data, c_type, false, m, n, ldc, c_stride};
  if (std::min({m, n, k, batches}) <= 0 || !a.is_valid() || !b.is_valid() || !c.is_valid()) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (a_type != b_type || !is_supported(sums, a_type, c_type, architecture_of(handle->context))) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  if (batches > 1 && c_stride <= c.index(0, m - 1, n - 1)) violation("the results of a batch overlap");
  if (c.element_size() == 2 && (handle->mode & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == 0) {
    violation("cuBLAS is allowed to sum in 16 bits");
  }

  const auto number = [&](const void* given) -> double {
    return sums == CUBLAS_COMPUTE_64F ? *static_cast<const double*>(given)
                                      : *static_cast<const float*>(given);
  };
  const bool is_tf32 =
      sums == CUBLAS_COMPUTE_32F_FAST_TF32 || (handle->mode & CUBLAS_TF32_TENSOR_OP_MATH) != 0;
  count(is_tf32 ? &Counts::tf32_products : &Counts::products);
  const CUresult result = enqueue_work(handle->stream, {a.range(batches), b.range(batches), c.range(batches)},
                                       [=, scale = number(alpha), kept = number(beta)] {
                                         for (int i = 0; i < batches; ++i)
                                           multiply(a, b, c, i, scale, kept, is_tf32);
                                       });
  return result == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-identifier-naming)
