#include "formats/formats.h"

#include "formats/json/json_graph.h"

namespace cleave::formats {

graph::Graph parse_json_graph(std::string_view text) {
  return read_json_graph(Json::parse(text), ".", "main");
}

}  // namespace cleave::formats
