#include "runtime/program.h"

#include <utility>

namespace cleave::runtime {

Slot Program::add_slot(std::string name, DType dtype, Shape shape) {
  const Dim bytes = product(shape) * size_of(dtype);
  slots.push_back({std::move(name), dtype, std::move(shape), bytes});
  return static_cast<Slot>(slots.size() - 1);
}

}  // namespace cleave::runtime
