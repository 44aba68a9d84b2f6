#pragma once

#include "bundle/contents.h"
#include "compile/bundle_options.h"
#include "plan/plan.h"
#include "runtime/plugins.h"
#include "session/options.h"

namespace cleave::compile {

/// Compiles the plan for each of its devices, which need not be here, and for every shape that its inputs
/// declare.
bundle::Contents to_bundle(const plan::Plan& plan, const session::SessionOptions& options,
                           const BundleOptions& wanted, runtime::Plugins& plugins);

}  // namespace cleave::compile
