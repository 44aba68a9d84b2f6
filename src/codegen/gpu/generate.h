#pragma once

#include <string>
#include <string_view>

#include "kernel/kernel.h"
#include "runtime/devices/language.h"
#include "tensor/dim.h"

/// Kernels as source text, in OpenCL C or CUDA C++. The text includes no headers.
namespace cleave::codegen::gpu {

using runtime::Language;

struct Function {
  std::string text;
  int group_size = 1;
  /// The number of groups is a function of the kernel's parameters, and is 0 where there is nothing to do.
  Dim groups;
};

/// Gives the definitions that every function needs. A module has them once, before its functions.
std::string prelude(Language language);

/// A function called `name`, which must be an identifier. Its arguments are:
///
///   1. the kernel's buffers;
///   2. `status`, a buffer that holds a runtime::DeviceStatus;
///   3. `gate`, if it `is_gated`: a buffer of one int64, which must be positive for it to do anything;
///   4. `first_fault`, an int64;
///   5. the kernel's parameters, each an int64.
///
/// A fault stores `first_fault + fault + 1` in `status[0]`, unless that already reports one: an earlier
/// kernel's fault is likely the cause of a later one's.
Function generate(const kernel::Kernel& kernel, Language language, std::string_view name,
                  bool is_gated = false);

/// Gives Function::groups without writing the function's text.
Dim count_groups(const kernel::Kernel& kernel);

}  // namespace cleave::codegen::gpu
