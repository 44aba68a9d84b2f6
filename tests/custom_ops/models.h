#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "api/session.h"
#include "common/failure.h"
#include "common/scratch.h"
#include "testing/graph_text.h"

namespace cleave::fixtures {

using Integers = std::vector<std::int64_t>;

inline const std::string kProbe = PLUGIN_FOLDER "probe.so";

/// A model with the input `x`, an int64 vector, and these int64 constants: keys [1, 2], tens [10, 20],
/// hundreds [100, 200], none -1 and one 1.
api::Model integer_model(const Texts& nodes, std::string_view outputs);
api::Model load_text(const std::string& text, const api::ModelOptions& options = {});

/// The elements of all outputs, one after another.
Integers call(api::Session& session, const Integers& x);

/// "init: create fill | main.entry: find".
std::string regions_of(const place::Plan& plan);

/// The message with which `action` fails a run.
std::string run_failure(const std::function<void()>& action);

bool has_device(std::string_view name);

}  // namespace cleave::fixtures
