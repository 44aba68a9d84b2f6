#include "lower/formulas/attention.h"

#include <optional>

#include "lower/formulas/linear.h"
#include "lower/formulas/quantized_products.h"
#include "lower/microsoft/rules.h"
#include "support/error.h"

namespace cleave::lower::microsoft {
namespace {

Expr widened(Expr x) { return cast(x, compute_type(x.dtype())); }

/// Starts on the attention of these heads, with the node's scale.
Attention attention_of(const Site& s, Expr queries, Expr keys, Expr values) {
  Attention a{widened(queries), widened(keys), widened(values)};
  if (s.real("scale", 0) != 0) a.scale = scalar(s.builder, a.queries.dtype(), s.real("scale"));
  return a;
}

/// Returns int64[batch, time] for rows whose positions count up from `first`, a scalar or [batch].
Expr counting_from(Expr first, const Dim& batch, const Dim& time) {
  const Shape shape{batch, time};
  return positions(first.builder(), shape, 1) + (first.rank() == 0 ? first : spread(first, shape, {0}));
}

Outputs rotary_embedding(const Site& s) {
  refuse_flag(s, "is_packed_batching");
  if (s.real("scale", 1) != 1) unsupported("scale {} is not supported", s.real("scale"));
  const std::int64_t stated = s.integer("rotary_embedding_dim", 0);
  const Dim turned = stated != 0 ? stated : s[2].size(1) * 2;
  Expr x = s[0];
  if (x.rank() != 4)
    x = split_heads(x, stated != 0 ? count_of(s, "num_heads") : floor_div(x.size(2), turned));
  if (stated == 0) x = conform(x, chain(sizes_of(x, 0, 3), Shape{turned}), "the input");

  const Expr ids = s[1].rank() == 2 ? conform(s[1], {x.size(0), x.size(2)}, "position_ids")
                                    : counting_from(reshape(s[1], {}), x.size(0), x.size(2));
  const auto rows = [&](std::size_t input, std::string_view name) {
    return rows_of(conform(s[input], {s[2].size(0), floor_div(turned, 2)}, name), ids, "position_ids");
  };
  const Expr y = rotate_heads(x, turned, rows(2, "cos_cache"), rows(3, "sin_cache"), s.flag("interleaved"));
  return s[0].rank() == 4 ? y : merge_heads(y);
}

// GroupQueryAttention

/// Where each row of the batch stands in its cache.
struct CacheLengths {
  /// No row has more tokens than this, the new ones included.
  Dim total;
  /// Each row has this many tokens, the new ones included. It is int64[batch].
  Expr filled;
  /// Each row had this many tokens before. A row of a prompt may be padded, and then had none.
  Expr past;
  /// Every row had at least this many tokens before.
  Dim least_past;
};

CacheLengths cache_lengths(const Site& s, const Dim& batch, const Dim& time) {
  const Dim total = read_sizes(reshape(s[6], {1}))[0];
  s.builder.require(less_equal(time, total),
                    say("total_sequence_length is {}, but there are {} new tokens", {total, time}));
  const Expr filled = cast(reshape(s[5], {batch}), DType::I64) + 1;
  const Dim most = read_scalar(reduce(ReduceOp::Max, filled, {0}));
  const Dim fewest = read_scalar(reduce(ReduceOp::Min, filled, {0}));
  s.builder.require(less(0, fewest), say("seqlens_k holds {}, but must not be negative", {fewest - 1}));
  s.builder.require(
      less_equal(most, total),
      say("seqlens_k holds {}, but must be below total_sequence_length, which is {}", {most - 1, total}));
  for (const std::size_t input : {3, 4}) {
    const Dim capacity = s.has(input) ? s[input].size(2) : 0;
    s.builder.require(
        less_equal(most, capacity + time),
        say("seqlens_k counts {} tokens, but the past holds {} and {} are new", {most, capacity, time}));
  }
  return {total, filled, maximum(filled - Operand::size(time), 0), at_least(s.builder, fewest - time, 0)};
}

/// Returns the cache with `fresh` after each row's past tokens, and zeros after that. The past's size is only
/// a capacity, which grows if the total needs it. The tokens that all rows have are left as they are, so the
/// rest can be appended in place.
Expr append_to_cache(const std::optional<Expr>& past, Expr fresh, const CacheLengths& lengths) {
  Builder& builder = fresh.builder();
  Shape shape = fresh.shape();
  shape[2] = past ? past->size(2) : 0;
  const Expr before = past ? conform(*past, shape, "the past") : fill(builder, {fresh.dtype(), shape}, 0);
  const Dim kept = at_most(builder, lengths.least_past, shape[2]);
  const Dim growth = at_least(builder, lengths.total - shape[2], 0);
  if (kept == shape[2] && growth == fresh.size(2)) return ir::concat({before, fresh}, 2);

  const auto with_zeros = [&](Expr x, const Dim& count) {
    return pad(x, Shape(4), {0, 0, count, 0}, scalar(builder, x.dtype(), 0));
  };
  const Expr rest = with_zeros(slice(before, 2, kept, shape[2] - kept), growth);
  const Shape grid{rest.size(0), rest.size(2)};
  const Expr place = positions(builder, grid, 1) - spread(lengths.past - Operand::size(kept), grid, {0});
  const auto at_each = [&](Expr x) { return spread(x, rest.shape(), {0, 2}); };
  const Expr fresh_or_zero =
      gather(with_zeros(fresh, 1), {0, 1, ir::kIndexed, 3},
             {at_each(minimum(maximum(place, 0), Operand::size(fresh.size(2))))}, rest.shape());
  return ir::concat({slice(before, 2, 0, kept), select(at_each(place < 0), rest, fresh_or_zero)}, 2);
}

/// Returns the positions by which the new tokens turn, as int64[batch, time].
Expr rotary_positions(const Site& s, const CacheLengths& lengths, const Dim& batch, const Dim& time) {
  if (!s.has(9)) return counting_from(lengths.past, batch, time);
  const Expr given = conform(s[9], {batch, time}, "position_ids");
  // A prompt, which is all of the tokens, counts up from the first id and ignores the others.
  const Expr counted = counting_from(take(flatten(given), integer(s.builder, 0), 0), batch, time);
  return counted + ((given - counted) * Operand::size(min(lengths.total - time, 1)));
}

/// Returns the queries, keys and values by head. They lie side by side in the first input if it is alone.
Exprs grouped_heads(const Site& s) {
  const Dim heads = count_of(s, "num_heads");
  const Dim groups = count_of(s, "kv_num_heads");
  if (!s.has(1) && !s.has(2))
    return split(split_heads(s[0], heads + (groups * 2)), 1, {heads, groups, groups});
  const Expr queries = split_heads(s[0], heads);
  const Shape shape{queries.size(0), queries.size(2), groups * queries.size(3)};
  return {queries, split_heads(conform(s[1], shape, "key"), groups),
          split_heads(conform(s[2], shape, "value"), groups)};
}

Outputs group_query_attention(const Site& s) {
  refuse_inputs(s, 12, {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"});
  refuse_flag(s, "qk_output");
  refuse_flag(s, "sliding_window_cache");
  s.choice("k_quant_type", {"NONE"});
  s.choice("v_quant_type", {"NONE"});
  const DType dtype = s[0].dtype();
  Exprs fresh = grouped_heads(s);
  const Dim batch = fresh[0].size(0);
  const Dim time = fresh[0].size(2);
  const CacheLengths lengths = cache_lengths(s, batch, time);
  if (s.flag("do_rotary")) {
    const Expr ids = rotary_positions(s, lengths, batch, time);
    const auto rows = [&](Expr table) {
      return widened(s.has(9) ? rows_of(table, ids, "position_ids") : take(table, ids, 0));
    };
    const Expr cosines = rows(s[7]);
    const Expr sines = rows(conform(s[8], s[7].shape(), "sin_cache"));
    for (const int i : {0, 1})
      fresh[i] =
          rotate_heads(widened(fresh[i]), s[7].size(1) * 2, cosines, sines, s.flag("rotary_interleaved"));
  }
  const Expr keys = append_to_cache(s.optional(3), cast(fresh[1], dtype), lengths);
  const Expr values = append_to_cache(s.optional(4), fresh[2], lengths);

  Attention a =
      attention_of(s, fresh[0], slice(keys, 2, 0, lengths.total), slice(values, 2, 0, lengths.total));
  a.softcap = s.real("softcap", 0);
  a.key_counts = lengths.filled;
  a.first_query = lengths.past;
  if (s.flag("causal", true)) a.keys_after = 0;
  if (s.integer("local_window_size", -1) != -1) a.keys_before = count_of(s, "local_window_size") - 1;
  if (s.has(10)) a.bias = widened(s[10]);
  if (s.has(11) || s.integer("smooth_softmax", 0) == 1) a.sinks = widened(s.input_or(11, dtype, 0));
  return {cast(merge_heads(attend(a).output), dtype), keys, values};
}

// MultiHeadAttention, Attention and QAttention

/// Returns a Bool that broadcasts to the scores, and is true where the key is not padding.
Expr is_token(Expr mask, const Dim& batch, const Dim& queries, const Dim& keys) {
  const Shape shape{batch, 1, mask.rank() == 3 ? queries : 1, keys};
  if (mask.rank() == 2) return spread(mask > 0, shape, {0, 3});
  if (mask.rank() == 3) return spread(mask > 0, shape, {0, 2, 3});
  if (mask.rank() != 1) unsupported("a mask of rank {} is not supported", mask.rank());
  // A vector holds each row's end, and may then hold each row's start.
  Builder& builder = mask.builder();
  const Dim& count = mask.size(0);
  builder.require(equal((count - batch) * (count - (batch * 2)), 0),
                  say("a mask of {} indices is not supported for a batch of {}", {count, batch}));
  const Expr both = pad(cast(mask, DType::I64), {0}, {(batch * 2) - count}, integer(builder, 0));
  const Expr key = positions(builder, shape, 3);
  return (key < spread(slice(both, 0, 0, batch), shape, {0})) &
         (key >= spread(slice(both, 0, batch, batch), shape, {0}));
}

/// The optional inputs that these ops share.
struct Extras {
  std::optional<Expr> mask;
  std::optional<Expr> bias;
  std::optional<Expr> past_keys;
  std::optional<Expr> past_values;
};

/// Returns the output, and the keys and the values with their past before them.
Exprs attend_with_padding(const Site& s, Expr queries, Expr keys, Expr values, const Extras& extras) {
  const Dim past = extras.past_keys ? extras.past_keys->size(2) : 0;
  if (extras.past_keys) keys = ir::concat({*extras.past_keys, keys}, 2);
  if (extras.past_values) values = ir::concat({*extras.past_values, values}, 2);
  Attention a = attention_of(s, queries, keys, values);
  a.bias = extras.bias;
  if (extras.mask) {
    // Padding is only made unlikely, so a row that is all padding still attends to it.
    const Expr penalty = select(is_token(*extras.mask, queries.size(0), queries.size(2), keys.size(2)),
                                scalar(s.builder, queries.dtype(), 0), s.real("mask_filter_value", -10000));
    a.bias = a.bias ? *a.bias + penalty : penalty;
  }
  if (s.flag("unidirectional")) {
    a.keys_after = 0;
    // A lone query sees all the new keys. For several queries, ONNX Runtime's answer follows no pattern.
    const Dim surplus = max(keys.size(2) - past - queries.size(2), 0);
    s.builder.require(equal(surplus * max(queries.size(2) - 1, 0), 0),
                      say("unidirectional is not supported for {} queries with {} new keys",
                          {queries.size(2), keys.size(2) - past}));
    a.first_query = integer(s.builder, past + surplus);
  }
  return {merge_heads(attend(a).output), keys, values};
}

Outputs multi_head_attention(const Site& s) {
  refuse_inputs(s, 8, {"past_sequence_length", "cache_indirection"});
  if (!s.has(1) || !s.has(2)) unsupported("a packed query or key is not supported; give 'key' and 'value'");
  if (s.wants(3)) unsupported("output 'qk' is not supported");
  const Dim heads = count_of(s, "num_heads");
  const Dim hidden = s[0].size(-1);
  const Dim value_hidden = s[2].rank() == 4 ? heads * s[2].size(3) : s[2].size(-1);
  const Exprs biases = s.has(3) ? split(s[3], 0, {hidden, hidden, value_hidden}) : Exprs{};
  const auto by_head = [&](std::size_t input) {
    // Keys and values that arrive by head come from a cache, and have their bias already.
    if (input > 0 && s[input].rank() == 4) return s[input];
    return split_heads(s.has(3) ? s[input] + biases[input] : s[input], heads);
  };
  return attend_with_padding(s, by_head(0), by_head(1), by_head(2),
                             {s.optional(4), s.optional(5), s.optional(6), s.optional(7)});
}

/// Finishes an op that has projected its input to queries, keys and values, which lie side by side. Its past
/// and its present are the keys and the values, stacked.
Outputs self_attention(const Site& s, Expr projected, Extras extras, const std::optional<Expr>& past) {
  refuse_flag(s, "do_rotary");
  refuse_flag(s, "past_present_share_buffer");
  const Dim heads = count_of(s, "num_heads");
  const Shape widths = s.has("qkv_hidden_sizes") ? to_shape(s.integers("qkv_hidden_sizes", 3, 0))
                                                 : Shape(3, floor_div(projected.size(2), 3));
  const Exprs parts = split(projected, 2, widths);
  if (past) {
    const Expr both = conform(*past, chain(Shape{2}, sizes_of(*past, 1, 5)), "the past");
    extras.past_keys = pick(both, 0, 0);
    extras.past_values = pick(both, 0, 1);
  }
  const Exprs results = attend_with_padding(s, split_heads(parts[0], heads), split_heads(parts[1], heads),
                                            split_heads(parts[2], heads), extras);
  if (!s.wants(1)) return results[0];
  return {results[0], ir::stack({results[1], results[2]}, 0)};
}

Outputs projecting_attention(const Site& s) {
  refuse_inputs(s, 6, {"past_sequence_length"});
  return self_attention(s, plus_bias(s, matmul(s[0], s[1]), 2), {s.optional(3), s.optional(5)},
                        s.optional(4));
}

Outputs quantized_attention(const Site& s) {
  const Expr sums = integer_matmul(s[0], s.optional(6), s[1], s.optional(7));
  const Expr projected = dequantize(sums, along_axis(reshape(s[3], {}) * s[4], sums, -1), std::nullopt);
  return self_attention(s, plus_bias(s, projected, 2), {s.optional(5)}, s.optional(8));
}

}  // namespace

Rules attention_rules() {
  constexpr auto kWide = Rule::kWide;
  return {
      {"com.microsoft.Attention", projecting_attention,
       "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
       "rotary_embedding_dim scale unidirectional",
       kWide, 7},
      {"com.microsoft.GroupQueryAttention", group_query_attention,
       "causal do_rotary k_quant_type kv_num_heads local_window_size num_heads qk_norm_epsilon qk_output "
       "rotary_interleaved scale sliding_window_cache smooth_softmax softcap v_quant_type",
       Rule::kPlain, 17},
      {"com.microsoft.MultiHeadAttention", multi_head_attention,
       "mask_filter_value num_heads scale unidirectional", kWide, 10},
      {"com.microsoft.QAttention", quantized_attention,
       "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional", kWide, 9},
      {"com.microsoft.RotaryEmbedding", rotary_embedding,
       "interleaved is_packed_batching num_heads rotary_embedding_dim scale", kWide, 4},
  };
}

}  // namespace cleave::lower::microsoft
