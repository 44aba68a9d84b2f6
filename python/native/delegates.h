#pragma once

#include <cleave/values.hpp>

#include "object.h"

namespace cleave::python {

/// `open(name, path, inputs, outputs)` gives a function from a list of arrays to a list of arrays. An
/// exception in either fails the call that needed it.
DelegateFactory factory_of(Object open);

/// `infer(name, path, inputs, outputs)` gives a pair for each output: the name of its element type, and a
/// list of its sizes or None. If `infer` is None, the result is empty.
TypeInference inference_of(Object infer);

}  // namespace cleave::python
