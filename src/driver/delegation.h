#pragma once

#include <memory>
#include <optional>
#include <string>

#include "driver/model.h"
#include "plan/plan.h"
#include "runtime/plugins.h"
#include "session/engine.h"

namespace cleave::driver {

/// Hands each region that is placed on a delegate to that delegate. It returns the plan's graph with one node
/// in place of each such region, and puts the routines of those nodes in `options`. `fallback` is the option
/// of that name.
std::shared_ptr<const graph::Graph> delegate_regions(const Model& model, const plan::Plan& plan,
                                                     const std::optional<std::string>& fallback,
                                                     runtime::Plugins& plugins,
                                                     session::EngineOptions& options);

}  // namespace cleave::driver
