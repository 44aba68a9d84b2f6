#pragma once

#include <string>

#include "compile/bundle_options.h"
#include "driver/model.h"
#include "plan/plan.h"
#include "session/options.h"

namespace cleave::driver {

struct CompiledBundle {
  std::string bytes;
  plan::Plan plan;
  /// This is the level of x86-64 that the bundle needs.
  std::string processor;
  std::size_t variant_count = 0;
};

/// Compiles the model for each device that the options assign, and for every shape that its inputs allow. The
/// devices need not be on this machine. If a loop has a value `token`, as that of a decoder's folder does,
/// calls can iterate over it.
CompiledBundle compile_bundle(const Model& model, const session::SessionOptions& options,
                              compile::BundleOptions wanted = {});

}  // namespace cleave::driver
