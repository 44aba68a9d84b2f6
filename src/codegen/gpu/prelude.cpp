#include "codegen/gpu/generate.h"
#include "codegen/gpu/source.h"

namespace cleave::codegen::gpu {
namespace {

constexpr Spelling kOpenCL{.kernel = "__kernel __attribute__((reqd_work_group_size({}, 1, 1))) void",
                           .global = "__global ",
                           .shared = "__local",
                           .to_shared = "__local ",
                           .unaliased = "restrict",
                           .group = "get_group_id(0)",
                           .thread = "get_local_id(0)",
                           .barrier = "barrier(CLK_LOCAL_MEM_FENCE)",
                           .full_barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
                           .float_suffix = ""};

// Asking for one block per multiprocessor keeps the assembler from spilling registers to fit a second.
constexpr Spelling kCuda{.kernel = "extern \"C\" __global__ void __launch_bounds__({}, 1)",
                         .global = "",
                         .shared = "__shared__",
                         .to_shared = "",
                         .unaliased = "__restrict__",
                         .group = "blockIdx.x",
                         .thread = "threadIdx.x",
                         .barrier = "__syncthreads()",
                         .full_barrier = "__syncthreads()",
                         .float_suffix = "f"};

constexpr std::string_view kTypes = R"(typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;
typedef float f32;
)";

// float16 is converted with integer arithmetic, which is right on devices that flush subnormal float32s.
constexpr std::string_view kOpenCLBasics = R"(
#pragma OPENCL FP_CONTRACT OFF
#define HELPER static inline
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_F64
typedef double f64;
#endif
HELPER f32 from_bits(u32 bits) { return as_float(bits); }
HELPER u32 to_bits(f32 x) { return as_uint(x); }
HELPER u32 nearest_u32(f32 x) { return convert_uint_rte(x); }
HELPER void report(__global i32* status, i64 code) { atomic_cmpxchg(status, 0, (i32)code); }

HELPER f32 from_float16(u16 x) {
  const u32 sign = (u32)(x & 0x8000) << 16, size = x & 0x7fff;
  if (size < 0x400) return from_bits(sign | to_bits((f32)size / 16777216.0f));
  return from_bits(sign | ((size << 13) + (size < 0x7c00 ? 0x38000000u : 0x70000000u)));
}

HELPER u16 to_float16(f32 x) {
  const u32 sign = (to_bits(x) >> 16) & 0x8000, size = to_bits(x) & 0x7fffffff;
  if (size >= 0x477ff000) return (u16)(sign | (size > 0x7f800000 ? 0x7e00 : 0x7c00));
  if (size < 0x38800000) return (u16)(sign | nearest_u32(from_bits(size) * 16777216.0f));
  return (u16)(sign | ((size - 0x38000000 + 0xfff + ((size >> 13) & 1)) >> 13));
}
)";

// The conversions of float16 are written in PTX, because cuda_fp16.h does not come with NVRTC.
constexpr std::string_view kCudaBasics = R"(
#define HELPER static __device__ inline
#define HAS_F64
typedef double f64;
HELPER f32 from_bits(u32 bits) { return __uint_as_float(bits); }
HELPER u32 to_bits(f32 x) { return __float_as_uint(x); }
HELPER void report(i32* status, i64 code) { atomicCAS(status, 0, (i32)code); }
HELPER f32 from_float16(u16 x) { f32 y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
HELPER u16 to_float16(f32 x) { u16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
)";

// On its way to a 16-bit float, a float64 first becomes the float32 neighbour whose last bit is set, unless
// it is exact, so that it is never a tie.
constexpr std::string_view kHelpers = R"(
HELPER i64 floor_div(i64 a, i64 b) { return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0)); }

HELPER f32 from_bfloat16(u16 x) { return from_bits((u32)x << 16); }

HELPER u16 to_bfloat16(f32 x) {
  const u32 bits = to_bits(x);
  return (u16)(x != x ? (bits >> 16) | 0x40 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

#ifdef HAS_F64
HELPER f32 rounded_to_odd(f64 x) {
  const f64 nearest = (f32)x, excess = x < 0 ? x - nearest : nearest - x;
  return from_bits((to_bits((f32)x) - (excess > 0)) | (excess > 0 || excess < 0));
}
#endif
)";

}  // namespace

const Spelling& spelling_of(Language language) { return language == Language::Cuda ? kCuda : kOpenCL; }

std::string prelude(Language language) {
  return fmt::format("{}{}{}", kTypes, language == Language::Cuda ? kCudaBasics : kOpenCLBasics, kHelpers);
}

}  // namespace cleave::codegen::gpu
