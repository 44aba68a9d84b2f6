#include "draw/render.h"

#include <filesystem>
#include <locale>
#include <sstream>
#include <utility>

#include "runtime/plugins.h"
#include "support/error.h"
#include "support/subprocess.h"

namespace cleave::draw {
namespace {

/// A wheel brings a `dot` of its own, which lies beside the plugins.
std::string find_dot() {
  if (const auto bundled = runtime::seek_file("dot")) return bundled->string();
  std::error_code absent;
  return std::filesystem::exists(CLEAVE_DOT, absent) ? CLEAVE_DOT : "dot";
}

/// Graphviz runs as a program, because its library loses part of the memory of each layout.
std::string run_dot(const std::string& dot, const std::string& format, std::vector<std::string> words = {}) {
  // Its warnings are about layout, and of no use to our users.
  words.insert(words.begin(), {find_dot(), "-q", "-T" + format});
  std::optional<ProgramResult> result = run_program(std::move(words), dot);
  if (!result) unsupported("drawing needs Graphviz's program `dot`. Install graphviz, or write .dot");
  if (result->errors.find("not recognized") != std::string::npos)
    unsupported("this Graphviz cannot write {}. Install its cairo plugin, or write .svg or .dot", format);
  if (result->errors.find("syntax error") != std::string::npos)
    bug("Graphviz cannot read the DOT text: {}", result->errors);
  if (!result->succeeded || result->output.empty())
    unsupported("Graphviz could not lay out this picture. Try --depth 1 or --level regions, or write .dot");
  return std::move(result->output);
}

}  // namespace

std::string render(const std::string& dot, const std::string& format) {
  // The size is in inches, and bounds the bitmap to 340 MB.
  return format == "png" ? run_dot(dot, format, {"-Gdpi=144", "-Gsize=64,64"}) : run_dot(dot, format);
}

std::vector<double> find_abscissas(const std::string& dot) {
  constexpr double kPointsPerInch = 72;
  std::istringstream lines(run_dot(dot, "plain"));
  lines.imbue(std::locale::classic());
  std::vector<double> abscissas;
  // A node's line is "node NAME X Y ...", in inches.
  for (std::string kind, name, rest; lines >> kind; std::getline(lines, rest)) {
    if (double x = 0; kind == "node" && lines >> name >> x) abscissas.push_back(x * kPointsPerInch);
  }
  return abscissas;
}

}  // namespace cleave::draw
