#pragma once

#include <string>
#include <string_view>

#include "formats/formats.h"
#include "support/json.h"

namespace cleave::formats::tvm {

/// Whether the bytes are Relay text or printed Relax. Other output of a program may come first.
bool is_tvm_text(std::string_view bytes);

/// Whether TVM wrote the document: with `save_json`, or as a compiled graph.
bool is_tvm_json(const Json& json);

/// One function of a module. Where a module has no `main`, its only function stands in for it.
Model read_printed_model(std::string_view bytes, std::string_view function);
Model read_saved_model(const Json& json, std::string_view function);

/// A module with the one function `main`, and its constants. The graph must be of that dialect.
std::string write_relay(const graph::Graph& graph);
std::string write_relax(const graph::Graph& graph);

}  // namespace cleave::formats::tvm
