#include "codegen/gpu/cuda_stand_in/host_module.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string_view>
#include <vector>

#include "codegen/gpu/cuda_stand_in/internals.h"

namespace cleave::stand_in {
namespace {

/// What CUDA gives a kernel. Threads that meet at barriers are coroutines. They take turns in one order in
/// even blocks and in the other in odd ones, so a missing barrier changes the result.
constexpr const char* kCudaOnTheHost = R"(
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>
#include <ucontext.h>
#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)

static struct { unsigned x; } blockIdx, threadIdx;
template <typename T> static T min(T a, T b) { return a < b ? a : b; }
template <typename T> static T max(T a, T b) { return a < b ? b : a; }
static float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
static unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static float ptx_cvt_f32_f16(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
static unsigned short ptx_cvt_rn_f16_f32(float x) {
  return x != x ? 0x7fff : __builtin_bit_cast(unsigned short, (_Float16)x);
}
static void atomicCAS(int* at, int expected, int value) { if (*at == expected) *at = value; }

namespace host {
struct Argument {
  long bits;
  operator long() const { return bits; }
  template <typename T> operator T*() const { return (T*)bits; }
};
static const Argument* arguments;
static void (*kernel)();
static char stacks[1024][1 << 17];
static int barrier_line;

// swapcontext makes a system call, so ucontext only gives each coroutine its stack.
static void* scheduler[5];
static void* threads[1024][5];
static unsigned started;
[[gnu::noinline]] static void jump(void** to) { __builtin_longjmp(to, 1); }
[[gnu::noinline]] static void swap(void** from, void** to) { if (!__builtin_setjmp(from)) jump(to); }

static void wait_at(int line) {
  barrier_line = line;
  swap(threads[threadIdx.x], scheduler);
}

[[gnu::noinline]] static void start(unsigned i) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[i], 0, sizeof stacks[i]};
  makecontext(&context, [] { for (;;) { wait_at(0); kernel(); } }, 0);
  threadIdx.x = i;
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

static bool run(void (*thread)(), bool has_barriers, const Argument* given, unsigned block, unsigned count) {
  arguments = given;
  kernel = thread;
  blockIdx.x = block;
  while (has_barriers && started < count) start(started++);
  for (int line = -1; line != 0;) {
    for (unsigned i = 0; i < count; ++i) {
      threadIdx.x = block % 2 == 0 ? i : count - 1 - i;
      barrier_line = 0;
      if (has_barriers) swap(scheduler, threads[threadIdx.x]); else thread();
      if (i > 0 && barrier_line != line) return false;
      line = barrier_line;
    }
  }
  return true;
}
}
#define __syncthreads() host::wait_at(__LINE__)
)";

std::string between(const std::string& text, std::size_t from, char open, char close) {
  const std::size_t start = text.find(open, from) + 1;
  return text.substr(start, text.find(close, start) - start);
}

/// Reads each `__launch_bounds__(N, 1) \n NAME(ARGUMENTS)`, and gives the source of a `run_NAME` for it.
std::string declare_kernels(const std::string& source, std::map<std::string, HostKernel>& kernels) {
  const std::string marker = "__launch_bounds__";
  std::ostringstream entries;
  for (std::size_t at = source.find(marker); at != std::string::npos;) {
    const std::size_t next = source.find(marker, at + 1);
    const std::string name = between(source, at, '\n', '(');
    HostKernel& kernel = kernels[name];
    kernel.largest_block = std::stoi(between(source, at, '(', ')'));
    entries << "extern \"C\" bool run_" << name
            << "(const host::Argument* given, unsigned block, unsigned n) {\n"
            << "  return host::run([] { " << name << "(";
    std::istringstream parameters(between(source, source.find('\n', at), '(', ')'));
    for (std::string parameter; std::getline(parameters, parameter, ',');) {
      entries << (kernel.is_pointer.empty() ? "" : ", ") << "host::arguments[" << kernel.is_pointer.size()
              << "]";
      kernel.is_pointer.push_back(parameter.find('*') != std::string::npos);
    }
    entries << "); }, " << (source.find("__syncthreads", at) < next) << ", given, block, n);\n}\n";
    at = next;
  }
  return entries.str();
}

/// Turns each `asm("A.B %0, %1;" : "=r"(y) : "r"(x))` into `y = ptx_A_B(x)`. Any other instruction fails to
/// compile.
std::string without_ptx(std::string source) {
  for (std::size_t at = source.find("asm("); at != std::string::npos; at = source.find("asm(", at)) {
    std::string instruction = between(source, at, '"', ' ');
    std::ranges::replace(instruction, '.', '_');
    const std::size_t result = source.find(':', at);
    const std::size_t operand = source.find(':', result + 1);
    source.replace(at, source.find(';', operand) - at,
                   between(source, result, '(', ')') + " = ptx_" + instruction + "(" +
                       between(source, operand, '(', ')') + ")");
  }
  return source;
}

/// The shell does not inherit the preloaded driver, which it cannot load if that was built with a sanitizer.
bool succeeds(std::string command) {
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 4> arguments{shell.data(), flag.data(), command.data(), nullptr};
  pid_t child = 0;
  int status = 0;
  return posix_spawn(&child, shell.c_str(), nullptr, nullptr, arguments.data(), environment.data()) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

void violation(const std::string& what) {
  std::fprintf(stderr, "CUDA stand-in: %s\n", what.c_str());
  std::abort();
}

HostModule::HostModule(const std::string& source) {
  std::string folder = std::filesystem::temp_directory_path() / "cuda-stand-in-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) violation("cannot make " + folder);
  std::ofstream(folder + "/module.cpp")
      << kCudaOnTheHost << without_ptx(source) << declare_kernels(source, kernels_);
  const std::string command = "cd '" + folder +
                              "' && '" HOST_COMPILER
                              "' -std=c++20 -Og -U_FORTIFY_SOURCE -w -shared -fPIC -ffp-contract=off "
                              "-fsanitize-undefined-trap-on-error "
                              "-fsanitize=signed-integer-overflow,shift,integer-divide-by-zero,bounds,"
                              "float-cast-overflow -Wl,-Bsymbolic module.cpp -o module.so";
  if (!succeeds(command)) violation("cannot compile " + folder + "/module.cpp");
  library_ = dlopen((folder + "/module.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library_ == nullptr) violation(dlerror());
  std::filesystem::remove_all(folder);
  for (auto& [name, kernel] : kernels_) {
    kernel.run_block = reinterpret_cast<decltype(kernel.run_block)>(dlsym(library_, ("run_" + name).c_str()));
  }
}

HostModule::~HostModule() { dlclose(library_); }

const HostKernel* HostModule::find(const std::string& name) const {
  const auto found = kernels_.find(name);
  return found == kernels_.end() ? nullptr : &found->second;
}

}  // namespace cleave::stand_in
