#include "lower/formulas/einsum.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "support/error.h"

namespace cleave::lower {
namespace {

/// A letter stands for itself. The axes of an ellipsis are ..., -2, -1.
using Labels = std::vector<int>;

struct Term {
  Expr value;
  Labels labels;
};

bool has(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

int position_of(const Labels& labels, int label) {
  return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
}

Labels parse_labels(std::string_view text, int ellipsis_rank) {
  const std::size_t dots = text.find("...");
  if (dots != std::string_view::npos && ellipsis_rank >= 0) {
    return chain(parse_labels(text.substr(0, dots), -1), axis_range(-ellipsis_rank, 0),
                 parse_labels(text.substr(dots + 3), -1));
  }
  if (!std::ranges::all_of(text, [](unsigned char c) { return std::isalpha(c) != 0; })) {
    reject("the term '{}' must be letters and one ellipsis at most, and fit its operand's rank", text);
  }
  return {text.begin(), text.end()};
}

std::vector<Term> parse_terms(std::string_view text, const Exprs& operands) {
  if (std::ranges::count(text, ',') + 1 != std::ssize(operands)) {
    reject("the equation '{}' does not have one term for each of {} operands", text, operands.size());
  }
  std::vector<Term> terms;
  for (const Expr operand : operands) {
    const std::string_view term = text.substr(0, text.find(','));
    terms.push_back({operand, parse_labels(term, operand.rank() + 3 - static_cast<int>(term.size()))});
    if (std::ssize(terms.back().labels) != operand.rank())
      reject("the term '{}' does not fit rank {}", term, operand.rank());
    text.remove_prefix(std::min(term.size() + 1, text.size()));
  }
  return terms;
}

/// Gives each label its one size, and takes the diagonal where a label repeats.
Term settle(const Term& term, const std::map<int, Dim>& sizes) {
  Labels distinct;
  Shape shape;
  Axes axes;
  for (const int label : term.labels) {
    axes.push_back(position_of(distinct, label));
    if (has(distinct, label)) continue;
    distinct.push_back(label);
    shape.push_back(sizes.at(label));
  }
  return {spread(term.value, shape, axes), distinct};
}

Term sum_all_but(const Term& term, const Labels& needed) {
  Labels kept;
  Axes summed;
  for (const int label : term.labels) {
    if (has(needed, label)) kept.push_back(label);
    if (!has(needed, label)) summed.push_back(position_of(term.labels, label));
  }
  return {sum(term.value, summed), kept};
}

/// The result has those of `needed` that either term has, in that order.
Term multiply(Term a, Term b, const Labels& needed) {
  a = sum_all_but(a, chain(needed, b.labels));
  b = sum_all_but(b, chain(needed, a.labels));
  Labels kept;
  for (const int label : needed) {
    if ((has(a.labels, label) || has(b.labels, label)) && !has(kept, label)) kept.push_back(label);
  }
  Labels all = kept;
  std::ranges::copy_if(a.labels, std::back_inserter(all), [&](int label) { return !has(kept, label); });
  const auto numbered = [&](Labels labels) {
    for (int& label : labels) label = position_of(all, label);
    return labels;
  };
  return {contract(a.value, numbered(a.labels), b.value, numbered(b.labels), static_cast<int>(kept.size())),
          kept};
}

}  // namespace

Expr einsum(std::string_view equation, const Exprs& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  std::vector<Term> terms = parse_terms(std::string_view(text).substr(0, arrow), operands);

  std::map<int, Dim> sizes;
  Labels all;
  for (const auto& [value, labels] : terms) {
    all = chain(all, labels);
    for (int axis = 0; axis < value.rank(); ++axis) {
      Dim& size = sizes.emplace(labels[axis], 1).first->second;
      size = broadcast_shapes(value.builder(), {size}, {value.size(axis)})[0];
    }
  }
  Labels output;
  for (const auto& entry : sizes) {
    if (entry.first < 0 || std::ranges::count(all, entry.first) == 1) output.push_back(entry.first);
  }
  if (arrow != std::string::npos) {
    output = parse_labels(text.substr(arrow + 2), sizes.empty() ? 0 : std::max(-sizes.begin()->first, 0));
  }

  Term result = settle(terms[0], sizes);
  for (std::size_t i = 1; i < terms.size(); ++i) {
    Labels needed = output;
    for (std::size_t later = i + 1; later < terms.size(); ++later)
      needed = chain(needed, terms[later].labels);
    result = multiply(result, settle(terms[i], sizes), needed);
  }
  result = sum_all_but(result, output);
  if (!std::ranges::is_permutation(result.labels, output))
    reject("the output of '{}' has a new or repeated letter", equation);
  for (int& label : output) label = position_of(result.labels, label);
  return transpose(result.value, output);
}

}  // namespace cleave::lower
