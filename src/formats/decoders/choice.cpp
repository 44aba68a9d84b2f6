#include "formats/decoders/choice.h"

#include <limits>
#include <utility>

#include "support/error.h"

namespace cleave::formats::decoders {
namespace {

Tensor float_scalar(double value) { return Tensor::from_doubles(DType::F32, {}, {value}); }

Tensor word(std::uint64_t value) {
  Tensor tensor(DType::U64, {});
  tensor.elements<std::uint64_t>()[0] = value;
  return tensor;
}

/// Gives a vector that is minus infinity at the tokens, and 0 elsewhere.
std::string write_ban(BlockWriter& body, const std::string& name, Tokens tokens, const Settings& settings) {
  std::erase_if(tokens, [&](std::int64_t token) {
    return token < 0 || token >= settings.vocabulary_size.value_or(INT64_MAX);
  });
  if (tokens.empty()) return "no_ban";
  const std::string ids = body.list(name, tokens);
  const std::string count = body.size(name + "_count", ids, 0);
  const std::string values = body.let(name + "_scores", "Expand", {"never", count});
  return body.let(name + "_ban", "ScatterElements", {"no_ban", ids, values});
}

std::string write_suppression(BlockWriter& body, std::string scores, const Settings& settings) {
  if (settings.suppressed.empty() && settings.suppressed_at_first.empty()) return scores;
  body.constant("never", float_scalar(-std::numeric_limits<double>::infinity()));
  body.let("no_ban", "Expand", {"float_zero", "vocabulary"});
  const std::string always = write_ban(body, "suppressed", settings.suppressed, settings);
  const std::string also = write_ban(body, "suppressed_at_first", settings.suppressed_at_first, settings);
  const std::string first = body.let("first_ban", "Add", {always, also});
  return body.let("allowed_scores", "Add", {scores, body.let("ban", "Where", {"started", always, first})});
}

/// Gives a number in [0, 1) for each row, which depends only on the seed, the row and the step. The hash is
/// the finaliser of SplitMix64.
std::string write_draw(BlockWriter& draw) {
  const auto mix = [&](const std::string& name, std::string bits) {
    const auto fold = [&](int round, std::uint64_t shift) {
      const std::string step = fmt::format("{}{}", name, round);
      const std::string high =
          draw.let(step + "_high", "BitShift", {bits, fmt::format("by_{}", shift)}, {{"direction", "RIGHT"}});
      return draw.let(step, "BitwiseXor", {bits, high});
    };
    bits = draw.let(name + "1_product", "Mul", {fold(1, 30), "first_multiplier"});
    bits = draw.let(name + "2_product", "Mul", {fold(2, 27), "second_multiplier"});
    return fold(3, 31);
  };
  for (const std::uint64_t shift : {27, 30, 31, 32, 40})
    draw.constant(fmt::format("by_{}", shift), word(shift));
  draw.constant("first_multiplier", word(0xbf58476d1ce4e5b9));
  draw.constant("second_multiplier", word(0x94d049bb133111eb));
  draw.constant("golden_ratio", word(0x9e3779b97f4a7c15));
  draw.constant("per_24_bits", float_scalar(0x1p-24));

  draw.let("rows", "Range", {"zero", draw.let("row_count", "Squeeze", {"batch"}), "one"});
  draw.let("row_bits", "BitShift", {draw.cast("row_words", "rows", DType::U64), "by_32"},
           {{"direction", "LEFT"}});
  draw.let("draws_before", "Add", {"row_bits", draw.cast("step_word", "count", DType::U64)});
  draw.let("draw_number", "Add", {"draws_before", draw.constant("one_word", word(1))});
  const std::string key = mix("key", draw.cast("seed_word", "call_seed", DType::U64));
  draw.let("counter", "Add", {key, draw.let("advance", "Mul", {"draw_number", "golden_ratio"})});
  draw.let("top_bits", "BitShift", {mix("hash", "counter"), "by_40"}, {{"direction", "RIGHT"}});
  return draw.let("uniform", "Mul", {draw.cast("top_number", "top_bits", DType::F32), "per_24_bits"});
}

/// A call that gives no seed draws one of 48 bits, so that the loop itself needs nothing from the host.
void write_seed(BlockWriter& main) {
  main.constant("seed_scales", Tensor::from_doubles(DType::F32, {2}, {0x1p24, 0x1p48}));
  main.let("seed_fractions", "RandomUniformLike", {"seed_scales"});
  main.cast("seed_halves", main.let("scaled_fractions", "Mul", {"seed_fractions", "seed_scales"}),
            DType::I64);
  main.let("fresh_seed", "ReduceSum", {"seed_halves"}, {{"keepdims", 0}});
  main.let("call_seed", "Where", {"has_seed", "seed", "fresh_seed"});
}

/// Keeps the `top_k` likeliest tokens, and of those the fewest whose probabilities reach `top_p`. It then
/// lays their probabilities end to end, and takes the token on which a uniform draw falls.
document::Block sampled_choice(const std::string& scores) {
  BlockWriter sample;
  const BlockWriter::Attributes along_tokens{{"axis", 1}};
  sample.let("divisor", "Where", {"has_temperature", "temperature", "float_one"});
  // The count is the size of a slice, so the host knows it without asking a device in each step.
  sample.let("first_scores", "Slice", {scores, sample.list("first_token", {0}), "most_candidates", "axis_1"});
  sample.size("candidate_count", "first_scores", 1);
  sample.add({.op = "TopK", .inputs = {scores, "candidate_count"}, .outputs = {"best_scores", "candidates"}});
  // Subtracting the best score first keeps a tiny temperature from overflowing.
  sample.let("best_score", "ReduceMax", {"best_scores", "axis_1"});
  sample.let("score_gaps", "Sub", {"best_scores", "best_score"});
  sample.let("probabilities", "Softmax", {sample.let("scaled", "Div", {"score_gaps", "divisor"})},
             along_tokens);
  sample.let("mass_before", "CumSum", {"probabilities", "one"}, {{"exclusive", 1}});
  sample.let("mass_wanted", "Where", {"has_top_p", "top_p", "float_one"});
  sample.let("in_nucleus", "Less", {"mass_before", "mass_wanted"});
  sample.let("kept", "Where", {"in_nucleus", "probabilities", "float_zero"});

  const std::string uniform = write_draw(sample);
  sample.let("kept_mass", "ReduceSum", {"kept", "axis_1"});
  sample.let("point", "Mul", {sample.let("uniform_column", "Unsqueeze", {uniform, "axis_1"}), "kept_mass"});
  sample.let("starts_before_point", "LessOrEqual", {"mass_before", "point"});
  sample.let("is_possible", "Greater", {"kept", "float_zero"});
  sample.let("is_reached", "And", {"starts_before_point", "is_possible"});
  sample.let("reached_count", "ReduceSum", {sample.cast("reached", "is_reached", DType::I64), "axis_1"});
  sample.let("place", "Sub", {"reached_count", "one"});
  sample.let("sampled_column", "GatherElements", {"candidates", "place"}, along_tokens);
  sample.let("sampled", "Squeeze", {"sampled_column", "axis_1"});
  return std::move(sample).finish({"sampled"});
}

document::Block greedy_choice(const std::string& scores) {
  BlockWriter greedy;
  greedy.let("likeliest", "ArgMax", {scores}, {{"axis", 1}, {"keepdims", 0}});
  return std::move(greedy).finish({"likeliest"});
}

}  // namespace

void write_choice_inputs(BlockWriter& main) {
  main.constant("float_zero", float_scalar(0));
  main.constant("float_one", float_scalar(1));
  main.constant("float_minus_one", float_scalar(-1));
  // -1 stands for a setting that the call leaves out.
  for (const auto& [name, dtype] : {std::pair<std::string, DType>{"temperature", DType::F32},
                                    {"top_k", DType::I64},
                                    {"top_p", DType::F32},
                                    {"seed", DType::I64}}) {
    const Tensor absent = Tensor::from_integers(dtype, {}, {-1});
    main.input({.name = name, .type = graph::type_of(absent), .default_value = absent});
    main.let("lacks_" + name, "Equal", {name, is_float(dtype) ? "float_minus_one" : "minus_one"});
    main.let("has_" + name, "Not", {"lacks_" + name});
  }
  main.let("temperature_in_range", "GreaterOrEqual", {"temperature", "float_zero"});
  main.require(main.let("valid_temperature", "Or", {"temperature_in_range", "lacks_temperature"}),
               "temperature must be 0 or more");
  main.require(main.let("valid_top_k", "GreaterOrEqual", {"top_k", "minus_one"}),
               "top_k is {}, but must be 0 or more", {"top_k"});
  main.let("top_p_above_zero", "Greater", {"top_p", "float_zero"});
  main.let("top_p_up_to_one", "LessOrEqual", {"top_p", "float_one"});
  main.let("top_p_in_range", "And", {"top_p_above_zero", "top_p_up_to_one"});
  main.require(main.let("valid_top_p", "Or", {"top_p_in_range", "lacks_top_p"}),
               "top_p must be more than 0, and at most 1");

  main.let("top_k_limits", "Greater", {"top_k", "zero"});
  main.let("most_candidates", "Where", {"top_k_limits", "top_k", main.list("all_candidates", {INT32_MAX})});
  write_seed(main);
  main.let("has_limit", "Or", {"has_top_k", "has_top_p"});
  main.let("has_other_setting", "Or", {"has_limit", "has_seed"});
  main.let("implies_sampling", "And", {"lacks_temperature", "has_other_setting"});
  main.let("samples", "Or",
           {main.let("is_warm", "Greater", {"temperature", "float_zero"}), "implies_sampling"});
}

std::string write_choice(BlockWriter& body, const std::string& logits, const Settings& settings) {
  body.let("last_logits", "Gather", {logits, "minus_one"}, {{"axis", 1}});
  body.size("vocabulary", body.cast("scores", "last_logits", DType::F32), 1);
  const std::string scores = write_suppression(body, "scores", settings);
  body.branch("choose", "samples", {"chosen"}, sampled_choice(scores), greedy_choice(scores));
  return "chosen";
}

}  // namespace cleave::formats::decoders
