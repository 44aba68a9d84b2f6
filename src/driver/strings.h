#pragma once

#include "driver/model.h"
#include "graph/graph.h"
#include "lower/lower.h"

/// Strings enter and leave a session as their UTF-8 bytes along one more axis, padded with zeros. Only custom
/// ops and delegates can read them in that form.
namespace cleave::driver {

/// Returns whether the model's file declares the value as `tensor(string)`.
bool holds_strings(const Model& model, const graph::Value& value);

/// Gives each input of strings the axis for its bytes.
Model with_byte_axes(Model model);

/// Refuses a graph in which one of cleave's own ops reads an input of strings. `graph` is the model's, after
/// its delegates have taken their regions.
void refuse_string_readers(const Model& model, const graph::Graph& graph, const lower::Options& options);

}  // namespace cleave::driver
