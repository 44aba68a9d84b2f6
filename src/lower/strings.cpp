#include "lower/strings.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "support/error.h"

namespace cleave::lower {
namespace {

Item with_table(Expr positions, Expr table) {
  return {{Form::Kind::Strings, DType::U8, {positions.rank(), table.rank()}}, {positions, table}};
}

}  // namespace

Item strings_at(Expr positions, const std::vector<std::string>& list) {
  std::int64_t width = 1;
  for (const std::string& text : list) {
    if (text.ends_with('\0')) unsupported("a string that ends in a zero byte is not supported");
    width = std::max(width, std::ssize(text));
  }
  Tensor table(DType::U8, {std::ssize(list), width});
  for (std::size_t i = 0; i < list.size(); ++i)
    std::memcpy(table.data() + (i * width), list[i].data(), list[i].size());
  return with_table(positions, positions.builder().constant(table));
}

Expr bytes_of_strings(const Item& strings) { return take(strings.parts[1], strings.parts[0], 0); }

std::optional<Items> move_strings(const Rule& rule, Site site) {
  constexpr std::int64_t kOnnxString = 8;
  constexpr auto kMovers =
      std::to_array<std::string_view>({"Flatten", "Gather", "Reshape", "Slice", "Squeeze", "Transpose",
                                       "Unsqueeze", "ai.onnx.ml.ArrayFeatureExtractor"});
  if (site.inputs.empty() || site.inputs[0].form.kind != Form::Kind::Strings) return std::nullopt;
  const Item strings = site.inputs[0];
  if (rule.op == "Cast" && site.integer("to") == kOnnxString) return Items{strings};
  if (std::ranges::count(kMovers, rule.op) == 0) return std::nullopt;
  site.inputs[0] = strings.parts[0];
  return Items{with_table(rule.lower(site).items.at(0).tensor(), strings.parts[1])};
}

}  // namespace cleave::lower
