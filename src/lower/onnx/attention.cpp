#include <array>
#include <cmath>

#include "lower/formulas/attention.h"
#include "lower/onnx/rules.h"
#include "support/error.h"

namespace cleave::lower::onnx {
namespace {

Expr by_head(const Site& s, std::size_t input, std::string_view heads) {
  return s[input].rank() == 4 ? s[input] : split_heads(s[input], s.integer(heads));
}

/// Axis 1 as [groups, heads that share one key and value].
Expr group_heads(Expr x, const Dim& groups) {
  return split_axis(x, 1, {groups, floor_div(x.size(1), groups)});
}

Expr scaled(const Site& s, Expr x, const Dim& width) {
  const double scale = s.real("scale", 0);
  return scale != 0 ? x * scale : x * (1 / sqrt(Operand::size(width).like(x)));
}

/// From opset 24 on, a mask may be too short, and hides the keys that it does not reach.
Expr mask_for_all_keys(const Site& s, Expr mask, const Dim& keys) {
  Shape missing(mask.rank());
  if (s.opset >= 24 && mask.rank() > 0) missing.back() = at_least(s.builder, keys - mask.size(-1), 0);
  return pad(mask, Shape(mask.rank()), missing,
             scalar(s.builder, mask.dtype(), mask.dtype() == DType::Bool ? 0 : -HUGE_VAL));
}

Outputs attention(const Site& s) {
  const auto with_past = [&](std::size_t input, std::size_t past) {
    const Expr fresh = by_head(s, input, "kv_num_heads");
    return s.has(past) ? ir::concat({s[past], fresh}, 2) : fresh;
  };
  const Expr keys = with_past(1, 4);
  const Expr values = with_past(2, 5);
  const DType dtype = s.integer("softmax_precision", 1) == 11 ? DType::F64 : compute_type(s[0].dtype());
  Attention a{.queries = cast(by_head(s, 0, "q_num_heads"), dtype),
              .keys = cast(keys, dtype),
              .values = cast(values, dtype),
              .softcap = s.real("softcap", 0)};
  if (s.real("scale", 0) != 0) a.scale = scalar(s.builder, dtype, s.real("scale"));
  if (s.has(3) && s[3].dtype() == DType::Bool) {
    a.mask = mask_for_all_keys(s, s[3], keys.size(2));
  } else if (s.has(3)) {
    a.bias = mask_for_all_keys(s, cast(s[3], dtype), keys.size(2));
  }
  if (s.has(4)) a.first_query = integer(s.builder, s[4].size(2));
  if (s.has(6)) {
    a.key_counts = reshape(cast(s[6], DType::I64), {a.queries.size(0)});
    a.first_query = *a.key_counts + Operand::size((s.has(4) ? s[4].size(2) : 0) - a.queries.size(2));
  }
  if (const auto left = s.integer("left_window_size", -1); left >= 0) a.keys_before = left;
  if (const auto right = s.integer("right_window_size", -1); right >= 0) a.keys_after = right;
  if (s.flag("is_causal")) a.keys_after = 0;

  const Attended attended = attend(a);
  const std::array stages{attended.scaled, attended.capped, attended.masked, attended.weights};
  const std::int64_t shown = s.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages))
    reject("qk_matmul_output_mode is {}, but must be 0 to 3", shown);
  const Expr y = cast(attended.output, s[0].dtype());
  return {s[0].rank() == 3 ? merge_heads(y) : y, keys, values, cast(stages.at(shown), s[0].dtype())};
}

Outputs rotary_embedding(const Site& s) {
  const Expr x = by_head(s, 0, "num_heads");
  const Dim turned =
      s.integer("rotary_embedding_dim", 0) != 0 ? s.integer("rotary_embedding_dim") : x.size(3);
  const auto table = [&](std::size_t input) { return s.has(3) ? take(s[input], s[3], 0) : s[input]; };
  const Expr y = rotate_heads(x, turned, table(1), table(2), s.flag("interleaved"));
  return s[0].rank() == 3 ? merge_heads(y) : y;
}

Expr repeat_heads(Expr x, const Dim& heads) {
  Shape shape = unsqueeze(x, 2).shape();
  shape[2] = floor_div(heads, x.size(1));
  return merge_axes(broadcast_to(unsqueeze(x, 2), shape), 1, 2);
}

Outputs linear_attention(const Site& s) {
  const std::string rule = s.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const DType dtype = compute_type(s[0].dtype());
  const auto input = [&](std::size_t i, const Dim& heads) { return split_heads(cast(s[i], dtype), heads); };
  const bool repeats = s.integer("v_num_heads", 0) != 0;
  const Dim heads = s.integer(repeats ? "v_num_heads" : "kv_num_heads");
  const Expr own_queries = input(0, s.integer("q_num_heads"));
  const Expr queries = group_heads(repeats ? repeat_heads(own_queries, heads) : own_queries, heads);
  const Expr keys = repeat_heads(input(1, s.integer("kv_num_heads")), heads);
  const Expr values = input(2, heads);
  const Shape shape{keys.size(0), heads, keys.size(3), values.size(3)};
  const Expr initial =
      s.has(3) ? conform(cast(s[3], dtype), shape, "past_state") : fill(s.builder, {dtype, shape}, 0);
  const auto at = [&](Expr x, int axis, const Dim& t) {
    s.builder.require(equal(x.size(axis), keys.size(2)),
                      say("the inputs' lengths are {} and {}", {x.size(axis), keys.size(2)}));
    return pick(x, axis, t);
  };
  const Exprs results = loop(s.builder, {keys.size(2)}, {initial}, [&](const Dim& t, const Exprs& carried) {
    Expr state = carried[0];
    Expr value = at(values, 2, t);
    if (rule.starts_with("gated")) state = state * unsqueeze(exp(at(input(4, heads), 2, t)), 3);
    if (rule.ends_with("delta")) {
      value = at(input(5, s[5].size(-1)), 2, t) *
              (value - contract(at(keys, 2, t), {0, 1, 3}, state, {0, 1, 3, 2}, 3));
    }
    // Sizes that broadcasting decides in the body would be lost if the sequence is empty.
    state = conform(state + (unsqueeze(at(keys, 2, t), 3) * unsqueeze(value, 2)), shape, "the next state");
    const Expr output = merge_axes(contract(at(queries, 3, t), {0, 1, 2, 4}, state, {0, 1, 4, 3}, 4), 1, 3);
    return ir::Step{.state = {state}, .stacked = s.wants(2) ? Exprs{output, state} : Exprs{output}};
  });
  const DType stored = s[s.has(3) ? 3 : 0].dtype();
  Exprs outputs{cast(scaled(s, move_axis(results[1], 0, 1), keys.size(3)), s[0].dtype()),
                cast(results[0], stored)};
  if (s.wants(2)) outputs.push_back(cast(move_axis(results[2], 0, 1), stored));
  return outputs;
}

}  // namespace

Rules attention_rules() {
  return {
      {"Attention", attention,
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale "
       "softcap "
       "softmax_precision"},
      {"LinearAttention", linear_attention,
       "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
      {"RotaryEmbedding", rotary_embedding, "interleaved num_heads rotary_embedding_dim", Rule::kWide},
  };
}

}  // namespace cleave::lower::onnx
