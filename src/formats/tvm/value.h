#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "formats/tvm/module.h"
#include "graph/draft.h"

namespace cleave::formats::tvm {

struct Frame;
struct Tail;

/// What a term stands for while a function is converted. Only tensors reach the graph.
struct Value {
  enum class Kind : std::uint8_t {
    Tensor,
    /// A value of the graph that may be anything: what an op gives that cannot run.
    Opaque,
    Tuple,
    /// `term` is a Sizes or a Size, whose symbols `frame` defines.
    Sizes,
    /// `term` is the Function, `frame` what it captures, and `fields` its last arguments.
    Function,
    /// `term` is a Text, or a Global that is not written in this dialect.
    Text,
    /// On some path, the result of a loop's next iteration.
    Tail,
  };

  Kind kind = Kind::Tensor;
  graph::Name name;
  TermId term = -1;
  const Frame* frame = nullptr;
  std::shared_ptr<const std::vector<Value>> shared_fields;
  std::shared_ptr<const Tail> tail;
  /// Of a tuple: how deep it is, and how many values it holds at any depth.
  int depth = 0;
  std::int64_t count = 1;

  bool is_named() const { return kind == Kind::Tensor || kind == Kind::Opaque; }
  const std::vector<Value>& fields() const;
};

using Values = std::vector<Value>;

/// A call of a function from its own end, or an `if` that leads to one. Neither is a node yet.
struct Tail {
  /// Of a call.
  TermId function = -1;
  Values arguments;
  /// Of an `if`: the node, with its predicate and blocks, and what each block gives.
  graph::DraftNode fork;
  std::array<Value, 2> ends;

  bool is_call() const { return function >= 0; }
};

/// Rejects a tuple that is too deep or too large to flatten.
Value tuple_of(Values fields);

/// The value with each part that is no tuple replaced. `path` gains ".0", ".1" on the way down.
Value map_leaves(const Value& value, const std::string& path,
                 const std::function<Value(const Value& leaf, const std::string& path)>& replace);

/// The parts that are no tuples, in order.
Values leaves_of(const Value& value);

}  // namespace cleave::formats::tvm
