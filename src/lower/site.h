#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "lower/item.h"

namespace cleave::lower {

/// A site is one node, as the function that lowers its op sees it. Asking for an input or attribute that is
/// missing or of the wrong kind rejects the node.
struct Site {
  Builder& builder;
  const graph::Node& node;
  /// The version of the node's operator set.
  std::int64_t opset = 0;
  Items inputs;

  bool has(std::size_t input) const;
  const Item& item(std::size_t input) const;
  Expr operator[](std::size_t input) const { return item(input).tensor(); }
  /// The input, or a scalar of this type if it is omitted.
  Expr input_or(std::size_t input, DType dtype, double fallback) const;
  std::optional<Expr> optional(std::size_t input) const;
  const Item& sequence(std::size_t input) const;
  Exprs tensors() const;
  bool wants(std::size_t output) const;

  bool has(std::string_view attribute) const { return node.attributes.contains(attribute); }
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback) != 0; }
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  /// Returns a string attribute, which must be one of `choices`. The first choice is the default.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  std::string text(std::string_view name) const;
  /// An omitted list is empty.
  Extents integers(std::string_view name) const;
  /// A list of `count` values, which are all `fallback` if it is omitted.
  Extents integers(std::string_view name, std::size_t count, std::int64_t fallback) const;
  std::vector<double> reals(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;
  /// An axis of `x`, counted from the front.
  int axis(Expr x, std::optional<std::int64_t> fallback = {}) const;

  /// Reads a list that is an attribute in some versions of the op, and an input in others. It is empty if the
  /// node has neither.
  Shape list(std::string_view attribute, std::size_t input) const;
};

/// What an op gives: one tensor, or several items.
struct Outputs {
  Outputs(Expr tensor) : items{tensor} {}
  Outputs(Item item) : items{std::move(item)} {}
  Outputs(const Exprs& tensors) : items(tensors.begin(), tensors.end()) {}
  Outputs(std::initializer_list<Expr> tensors) : items(tensors.begin(), tensors.end()) {}

  Items items;
};

/// How one op is lowered.
struct Rule {
  enum Trait : std::uint8_t {
    kPlain,
    /// The op takes several steps, so float16 and bfloat16 inputs are widened first, and results are rounded
    /// once.
    kWide,
    /// The op is a routine on the host, with no kernel for any device.
    kHost,
    /// The op is a routine on the host, and has kernels for the other devices.
    kHostOrKernels,
    /// The op draws random numbers.
    kRandom,
  };

  std::string_view op;
  Outputs (*lower)(const Site&);
  /// This lists the attributes that the function understands, with spaces between them. A node with any other
  /// is refused.
  std::string_view attributes;
  Trait trait = kPlain;
  /// A node that gives an input beyond this many is refused. It is set for ops that gain inputs without a new
  /// version.
  std::size_t most_inputs = SIZE_MAX;
};

using Rules = std::vector<Rule>;

/// `listed` has the form of Rule::attributes.
bool accepts_attribute(std::string_view listed, std::string_view name);

}  // namespace cleave::lower
