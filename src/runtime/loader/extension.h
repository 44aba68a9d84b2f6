#pragma once

#include <string>
#include <vector>

#include "runtime/program.h"

namespace cleave::runtime {

/// An extension holds other code for some of a program's host functions, for processors that have more
/// instructions. That code reads the same packed weights.
struct HostExtension {
  /// What it needs: a level of x86-64 and a feature, as in "x86-64-v3+avxvnni".
  std::string processor;
  std::vector<std::string> objects;
  /// These replace the tasks of all the program's host kernels, in order.
  std::vector<Dim> tasks;
};

/// Makes a program whose code is not yet loaded use the extension's functions.
inline void extend(Program& program, const HostExtension& extension) {
  // Of two functions with one name, the linker takes the later.
  program.host_objects.insert(program.host_objects.end(), extension.objects.begin(), extension.objects.end());
  for (std::size_t i = 0; i < program.host_kernels.size(); ++i)
    program.host_kernels[i].tasks = extension.tasks.at(i);
}

}  // namespace cleave::runtime
