#pragma once

#include <string>

namespace cleave::draw {

/// Lays the DOT text out with Graphviz. `format` is Graphviz's name for the kind of file: "svg".
std::string render(const std::string& dot, const std::string& format);

}  // namespace cleave::draw
