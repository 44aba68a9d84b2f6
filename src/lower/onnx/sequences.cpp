// Sequences and optionals.

#include "lower/onnx/rules.h"
#include "lower/sequence.h"

namespace cleave::lower::onnx {
namespace {

Outputs split_to_sequence(const Site& s) {
  const Expr x = s[0];
  const int axis = s.axis(x, 0);
  if (!s.has(1)) return unstack(move_axis(s.flag("keepdims", true) ? unsqueeze(x, axis + 1) : x, axis, 0));
  const Shape sizes = read_sizes(s[1]);
  if (s[1].rank() == 0) return chunks_of(x, axis, sizes[0]);
  return list_of(x.dtype(), split(x, axis, sizes));
}

Outputs sequence_insert(const Site& s) {
  return insert_at(s.sequence(0), s.has(2) ? read_scalar(s[2]) : length_of(s.sequence(0)), s[1]);
}

Outputs optional_has_element(const Site& s) {
  return s.has(0) && s.item(0).form.optional ? s.item(0).parts.back()
                                             : scalar(s.builder, DType::Bool, s.has(0) ? 1 : 0);
}

Outputs optional_get_element(const Site& s) {
  s.builder.require(equal(read_scalar(optional_has_element(s).items[0].tensor()), 1),
                    say("the optional is empty"));
  return without_flag(s.item(0));
}

}  // namespace

Rules sequence_rules() {
  using S = const Site&;
  return {
      {"ConcatFromSequence",
       [](S s) -> Outputs {
         return concat_all(s.builder, s.sequence(0), s.integer("axis"), s.flag("new_axis"));
       },
       "axis new_axis"},
      {"Optional", [](S s) -> Outputs { return s.has(0) ? s.item(0) : Item(); }},
      {"OptionalGetElement", optional_get_element},
      {"OptionalHasElement", optional_has_element},
      {"SequenceAt", [](S s) -> Outputs { return element_at(s.builder, s.sequence(0), read_scalar(s[1])); }},
      {"SequenceConstruct", [](S s) -> Outputs { return list_of(s[0].dtype(), s.tensors()); }},
      {"SequenceEmpty", [](S s) -> Outputs { return list_of(dtype_of(s.integer("dtype", 1)), {}); }, "dtype"},
      {"SequenceErase",
       [](S s) -> Outputs { return erase_at(s.builder, s.sequence(0), s.has(1) ? read_scalar(s[1]) : -1); }},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength", [](S s) -> Outputs { return integer(s.builder, length_of(s.sequence(0))); }},
      {"SplitToSequence", split_to_sequence, "axis keepdims"},
  };
}

}  // namespace cleave::lower::onnx
