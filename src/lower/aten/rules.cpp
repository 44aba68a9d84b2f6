#include "lower/aten/rules.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "graph/notes.h"
#include "lower/lowering.h"
#include "support/error.h"

namespace cleave::lower::aten {
namespace {

struct Entry {
  Op op;
  Rule rule;
};
using Table = std::map<std::string_view, Entry>;

Outputs lower_node(const Site& site);

Table index_ops(const Ops& ops) {
  Table table;
  for (const Op& op : ops) {
    for (const std::string_view name : words_of(op.names)) {
      if (!table.emplace(name, Entry{op, {name, lower_node, op.signature, op.trait}}).second)
        bug("the op {} is listed twice", name);
    }
  }
  return table;
}

const Table& real_table() {
  static const Table kTable = index_ops(real_ops());
  return kTable;
}

const Table& table_for(const graph::Node& node) {
  static const Table kComplex = index_ops(complex_ops());
  return node.attributes.contains(graph::kComplex) ? kComplex : real_table();
}

struct Found {
  const Entry* entry = nullptr;
  bool in_place = false;
};

Found find_in(const Table& table, std::string_view op) {
  const auto find = [&](std::string_view name) {
    const auto found = table.find(name);
    return found == table.end() ? nullptr : &found->second;
  };
  const std::string_view space = op.substr(0, op.find('.') + 1);
  if (space == "_operator." || space == "torch." || space == "math.") return {find(op)};
  if (space != "aten.") return {};
  op.remove_prefix(space.size());
  std::string base(op.substr(0, op.find('.')));
  const std::string overload(op.substr(base.size()));
  const bool in_place = base.starts_with("__") ? base.starts_with("__i") : base.ends_with('_');
  if (in_place) base.erase(base.starts_with("__") ? 2 : base.size() - 1, 1);
  for (const std::string& name : {base + overload, base}) {
    if (const Entry* entry = find(name)) return {entry, in_place};
  }
  return {base.ends_with("_copy") ? find(base.substr(0, base.rfind('_'))) : nullptr, in_place};
}

std::vector<std::string_view> operands_of(const Op& op) {
  std::vector<std::string_view> words = words_of(op.signature);
  const auto end = std::ranges::find(words, ";");
  words.erase(end == words.end() ? words.begin() + 1 : end, words.end());
  return words;
}

Outputs apply(const Op& op, Call c) {
  if (op.typing == Typing::AsGiven) return op.lower(c);
  std::vector<std::string_view> operands = operands_of(op);
  const bool follows_first = op.typing == Typing::LikeFirst || op.typing == Typing::RunningNorm;
  DType common = result_type(c, follows_first ? std::vector{operands[0]} : operands);
  if (op.typing == Typing::Float && !is_float(common)) common = c.default_float();
  const DType wide = op.typing == Typing::Common ? common
                     : common == DType::Bool     ? DType::U8
                                                 : compute_type(common);
  std::erase_if(operands, [&](std::string_view name) { return !c.has(name); });
  for (const std::string_view name : operands) {
    Exprs tensors = c.tensors(name);
    // When PyTorch widens the operands, it does not first round a scalar to the narrow type.
    for (Expr& each : tensors)
      each = cast(is_float(common) && each.rank() == 0 ? each : cast(each, common), wide);
    c.replace(name, tensors);
  }
  Outputs outputs = op.lower(c);
  const std::size_t rounded = op.typing == Typing::RunningNorm ? 3 : outputs.items.size();
  for (Item& output : outputs.items | std::views::take(rounded)) {
    if (output.form.dtype == wide) output = cast(output.tensor(), common);
  }
  return outputs;
}

Outputs lower_node(const Site& site) {
  const auto [entry, in_place] = find_in(table_for(site.node), site.node.op);
  const Call call(site, entry->op.signature);
  site.choice("layout", {"strided"});
  Outputs outputs = apply(entry->op, call);
  if (in_place) outputs.items.at(0) = cast(outputs.items.at(0).tensor(), call.self().dtype());
  return outputs;
}

}  // namespace

Ops real_ops() {
  return chain(unary_ops(), binary_ops(), activation_ops(), number_ops(), creation_ops(), shape_ops(),
               slicing_ops(), indexing_ops(), reduction_ops(), layer_ops(), window_ops(), resize_ops(),
               recurrent_ops(), to_complex_ops());
}

const Rule* find_rule(const graph::Node& node) {
  const Entry* entry = find_in(table_for(node), node.op).entry;
  if (entry == nullptr || node.attributes.contains(graph::kAdvice)) return nullptr;
  const auto arguments = node.attributes.find(graph::kArguments);
  const auto* names = arguments == node.attributes.end()
                          ? nullptr
                          : std::get_if<std::vector<std::string>>(&arguments->second);
  const auto is_known = [&](const std::string& name) { return accepts_attribute(entry->op.signature, name); };
  return names == nullptr || std::ranges::all_of(*names, is_known) ? &entry->rule : nullptr;
}

Outputs apply_real(const Call& c) { return apply(find_in(real_table(), c.site.node.op).entry->op, c); }

Expr as_number(Expr x) { return x.dtype() == DType::Bool ? cast(x, DType::U8) : x; }

Expr from_front(Expr indices, const Dim& size) {
  if (!is_signed_integer(indices.dtype())) return indices;
  const Expr wide = cast(indices, DType::I64);
  return select(wide < 0, Operand::size(size), wide);
}

bool is_empty_vector(Expr x) { return x.rank() == 1 && x.builder().decide(equal(x.size(0), 0)) == true; }

Expr at_least_1d(Expr x) { return x.rank() == 0 ? unsqueeze(x, 0) : x; }

Shape resized(Expr x, int axis, const Dim& size) {
  Shape shape = x.shape();
  shape[ir::normalize_axis(axis, x.rank())] = size;
  return shape;
}

Shape shape_in(const Call& c, std::string_view name) {
  return read_sizes(integers(c.builder, c.sizes(name)));
}

Dim size_in(const Call& c, std::string_view name) { return read_sizes(integer(c.builder, c.size(name)))[0]; }

}  // namespace cleave::lower::aten
