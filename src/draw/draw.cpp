#include "draw/draw.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "draw/chart.h"
#include "draw/render.h"
#include "support/error.h"

namespace cleave::draw {
namespace {

/// In Format's order.
constexpr std::array<std::string_view, 4> kExtensions{".dot", ".svg", ".png", ".pdf"};
/// Beyond this, dot seems to hang.
constexpr std::size_t kMostBoxes = 4000;

}  // namespace

Format format_of(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto* found = std::ranges::find(kExtensions, extension);
  if (found != kExtensions.end()) return static_cast<Format>(found - kExtensions.begin());
  if (extension == ".html") unsupported("{}: .html is not supported yet. Browsers open .svg", path.string());
  reject("{}: a picture's name must end in .dot, .svg, .png or .pdf", path.string());
}

std::string draw(const place::Plan& plan, Level level, Format format) {
  Diagram diagram = chart(plan, level);
  fold(diagram);
  if (format == Format::Dot) return to_dot(diagram);
  if (diagram.boxes.size() > kMostBoxes) {
    unsupported("the picture has {} boxes, and Graphviz stalls above {}. Try {}, or write .dot",
                diagram.boxes.size(), kMostBoxes, level == Level::Nodes ? "--level regions" : "--depth 1");
  }
  return render(to_dot(diagram), std::string(kExtensions.at(static_cast<std::size_t>(format)).substr(1)));
}

}  // namespace cleave::draw
