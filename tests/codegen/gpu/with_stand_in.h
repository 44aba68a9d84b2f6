#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>
#include <string>

#include "codegen/gpu/cuda_stand_in/stand_in.h"

namespace cleave {

/// A suite that controls the stand-in driver, and is skipped without it.
template <typename Base>
class WithStandIn : public Base {
 protected:
  void SetUp() override {
    if (counts == nullptr) GTEST_SKIP() << "the stand-in driver is not preloaded";
    Base::SetUp();
  }
  void TearDown() override {
    if (counts == nullptr) return;
    set_memory(stand_in::kMemoryBytes);
    refuse_call(-1);
    break_cublas(false);
  }

  template <typename Function>
  static Function* preloaded(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  }
  stand_in::Counts (*counts)() = preloaded<decltype(stand_in::stand_in_counts)>("stand_in_counts");
  void (*set_memory)(std::size_t) = preloaded<decltype(stand_in::stand_in_set_memory)>("stand_in_set_memory");
  void (*fail_next_kernel)() =
      preloaded<decltype(stand_in::stand_in_fail_next_kernel)>("stand_in_fail_next_kernel");
  bool (*refuse_call)(int) = preloaded<decltype(stand_in::stand_in_refuse_call)>("stand_in_refuse_call");
  void (*break_cublas)(bool) = preloaded<decltype(stand_in::stand_in_break_cublas)>("stand_in_break_cublas");
};

/// Sets a variable of the environment for as long as it lives.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value, 1);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace cleave
