#include "formats/decoders/token_loop.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "formats/decoders/block_writer.h"
#include "formats/decoders/caches.h"
#include "formats/decoders/choice.h"
#include "formats/decoders/files.h"
#include "support/error.h"
#include "support/text.h"

namespace cleave::formats::decoders {
namespace {

/// The graph's own nodes mean the same in every opset from this one on.
constexpr std::int64_t kOldestOpset = 18;

Tensor integer_scalar(std::int64_t value) { return Tensor::from_integers(DType::I64, {}, {value}); }

bool has_output(const graph::Graph& model, std::string_view name) {
  return std::ranges::count(model.output_names, name) > 0;
}

/// Writes the graph. Its loop carries these values, and then the caches:
///
///   started   bool[]               whether the first step, which takes the whole prompt, is done
///   ids       int64[batch, new]    the tokens that the decoder has not seen yet
///   so_far    int64[batch, count]  the tokens that have been made
///   running   bool[batch]          the rows that have not ended
class TokenLoop {
 public:
  TokenLoop(const document::Document& document, const document::Callees& callees, Settings settings)
      : document_(document), callees_(callees), settings_(std::move(settings)) {
    if (const auto found = callees.find(kEncoder); found != callees.end()) encoder_ = found->second.get();
    const std::string_view step = callees.contains(kDecoderWithPast) ? kDecoderWithPast : kDecoder;
    in_file(step, [&] { caches_ = find_caches(model(step), encoder_, settings_); });
    in_file(kDecoder, [&] { read_logits(model(kDecoder)); });
  }

  document::Block write() && {
    write_inputs();
    if (encoder_ != nullptr) write_encoder();
    write_choice_inputs(main_);
    Names state{"started", "ids", "so_far", "running"};
    document::Node loop{.name = "token_loop", .op = "while", .inputs = write_first_state()};
    for (const Cache& cache : caches_) state.push_back(cache.input);
    loop.outputs.resize(state.size());
    loop.outputs[2] = "tokens";
    loop.attributes["cond"].value = write_condition(state.size());
    loop.attributes["body"].value = write_body(state);
    main_.add(std::move(loop));
    document::Block block = std::move(main_).finish({"tokens"});
    block.outputs[0].declared.type = {DType::I64, {{"batch", "count"}}};
    return block;
  }

 private:
  const graph::Graph& model(std::string_view name) const { return *callees_.find(name)->second; }

  template <typename Action>
  void in_file(std::string_view name, const Action& action) const {
    located(document_.models.find(name)->second.path.filename().string(), action);
  }

  /// The model knows the size of its vocabulary better than its config does.
  void read_logits(const graph::Graph& decoder) {
    const auto found = std::ranges::find(decoder.output_names, "logits");
    if (found == decoder.output_names.end())
      reject("it gives {}, but a decoder gives logits", join(decoder.output_names, ", "));
    const graph::Type& type = decoder.values[decoder.body.results[found - decoder.output_names.begin()]].type;
    if (!type.shape || type.shape->size() != 3) return;
    if (const auto* size = std::get_if<std::int64_t>(&type.shape->back())) settings_.vocabulary_size = *size;
  }

  void write_inputs() {
    main_.input({"prompt", {DType::I64, {{"batch", "length"}}}});
    main_.input({"max_new_tokens", graph::type_of(integer_scalar(0))});
    for (const auto& [name, value] : {std::pair{"minus_one", -1}, {"zero", 0}, {"one", 1}})
      main_.constant(name, integer_scalar(value));
    main_.constant("axis_1", Tensor::from_integers(DType::I64, {1}, {1}));
    main_.constant("no", Tensor::from_integers(DType::Bool, {}, {0}));
    main_.constant("yes", Tensor::from_integers(DType::Bool, {}, {1}));
    main_.size("batch", "prompt", 0);
    main_.size("length", "prompt", 1);
    main_.require(main_.let("has_prompt", "Greater", {"length", "zero"}),
                  "the prompt is empty, but the decoder needs a first token");
    main_.require(main_.let("valid_limit", "GreaterOrEqual", {"max_new_tokens", "zero"}),
                  "max_new_tokens is {}, but must be 0 or more", {"max_new_tokens"});
  }

  void write_encoder() {
    document::Call call{.model = std::string(kEncoder)};
    for (const graph::ValueId id : encoder_->body.parameters) {
      graph::Value input = encoder_->values[id];
      if (input.type.shape && !input.type.shape->empty()) {
        if (std::holds_alternative<std::string>(input.type.shape->front()))
          input.type.shape->front() = "batch";
        const std::string rows = main_.size(input.name + "_rows", input.name, 0);
        main_.require(main_.let(input.name + "_fits", "Equal", {rows, "batch"}),
                      input.name + " has {} rows, but the prompt has {}", {rows, "batch"});
      }
      main_.input({input.name, input.type});
      call.inputs[input.name] = input.name;
    }
    for (const std::string_view name : {"last_hidden_state", "hidden_states"}) {
      if (!has_output(*encoder_, name)) continue;
      call.outputs[std::string(name)] = "encoder_hidden_states";
      encoded_.insert("encoder_hidden_states");
      break;
    }
    // The GenAI builder's encoder computes the keys and values of its own output.
    for (const graph::ValueId id : model(kDecoder).body.parameters) {
      const std::string& input = model(kDecoder).values[id].name;
      const std::optional<std::string> output = output_feeding(input);
      if (!output || !has_output(*encoder_, *output) || std::ranges::count(caches_, input, &Cache::input) > 0)
        continue;
      call.outputs[*output] = input;
    }
    if (call.inputs.contains("attention_mask")) encoded_.insert("attention_mask");
    main_.add({.op = "call", .call = std::move(call)});
  }

  Names write_first_state() {
    main_.let("no_tokens_shape", "Concat", {"batch", main_.list("no_columns", {0})}, {{"axis", 0}});
    Names state{"no", "prompt", main_.let("no_tokens", "Expand", {"zero", "no_tokens_shape"}),
                main_.let("all_rows", "Expand", {"yes", "batch"})};
    std::map<std::pair<DType, Extents>, std::string> empties;
    for (const Cache& cache : caches_) {
      std::string& name = empties[{cache.dtype, cache.empty_sizes}];
      if (name.empty()) {
        name = empties.size() == 1 ? "empty_cache" : fmt::format("empty_cache{}", empties.size());
        main_.let(name + "_shape", "Concat", {"batch", main_.list(name + "_sizes", cache.empty_sizes)},
                  {{"axis", 0}});
        main_.let(name, "Expand", {main_.constant(name + "_zero", Tensor(cache.dtype, {})), name + "_shape"});
      }
      state.push_back(name);
    }
    return state;
  }

  /// The condition names only the state that it reads, so that the body's values keep their plain names.
  static document::Block write_condition(std::size_t state_size) {
    Names state(state_size);
    state[2] = "made";
    state[3] = "unfinished";
    BlockWriter condition(state);
    condition.let("made_count", "Squeeze", {condition.size("new_tokens", "made", 1)});
    condition.let("has_room", "Less", {"made_count", "max_new_tokens"});
    condition.let("unfinished_count", "ReduceSum",
                  {condition.cast("unfinished_ones", "unfinished", DType::I64)}, {{"keepdims", 0}});
    condition.let("any_unfinished", "Greater", {"unfinished_count", "zero"});
    condition.let("goes_on", "And", {"has_room", "any_unfinished"});
    return std::move(condition).finish({"goes_on"});
  }

  document::Block write_body(const Names& state) {
    body_ = BlockWriter(state);
    body_.let("total", "Add", {"length", body_.size("count", "so_far", 1)});
    if (settings_.context_length) {
      body_.constant("context_length", integer_scalar(*settings_.context_length));
      body_.require(
          body_.let("fits_context", "LessOrEqual", {"total", "context_length"}),
          "the prompt and the tokens so far take {} positions, but the model's context length is {}; "
          "shorten the prompt, or lower max_new_tokens",
          {"total", "context_length"});
    }
    const Names caches = callees_.contains(kDecoderWithPast) ? write_two_decoders() : write_one_decoder();
    const std::string chosen = write_choice(body_, "logits", settings_);
    body_.let("token", "Where",
              {"running", chosen, body_.constant("padding", integer_scalar(settings_.padding))});
    body_.let("with_token", "Concat", {"so_far", body_.let("token_column", "Unsqueeze", {"token", "axis_1"})},
              {{"axis", 1}});
    std::string running = "running";
    for (const std::int64_t end : std::set(settings_.ends.begin(), settings_.ends.end())) {
      const std::string name = body_.constant(fmt::format("end_{}", end), integer_scalar(end));
      body_.let("not_" + name, "Not", {body_.let("is_" + name, "Equal", {"token", name})});
      running = body_.let("running_after_" + name, "And", {running, "not_" + name});
    }
    // A row that has ended goes on with its choice, since the padding may lie outside the vocabulary.
    Names next{"yes", body_.let("next_ids", "Unsqueeze", {chosen, "axis_1"}), "with_token", running};
    next.insert(next.end(), caches.begin(), caches.end());
    return std::move(body_).finish(next);
  }

  /// These two define `logits`, and return the caches for the next step.
  Names write_one_decoder() {
    body_.add(call_of(kDecoder, "logits"));
    Names next;
    Names kept;
    Names old;
    Names fresh;
    for (const Cache& cache : caches_) {
      next.push_back(cache.is_fixed ? "kept_" + cache.input : cache.output);
      if (!cache.is_fixed) continue;
      kept.push_back(next.back());
      old.push_back(cache.input);
      fresh.push_back(cache.output);
    }
    // After its first step, a merged decoder gives empty placeholders for the caches that are fixed.
    if (!kept.empty())
      body_.branch("keep", "started", kept, BlockWriter().finish(old), BlockWriter().finish(fresh));
    return next;
  }

  Names write_two_decoders() {
    Names outputs{"logits"};
    Names after_later{"later_logits"};
    Names after_first{"first_logits"};
    for (const Cache& cache : caches_) {
      outputs.push_back("next_" + cache.input);
      after_later.push_back(cache.is_fixed ? cache.input : cache.output);
      after_first.push_back(cache.output);
    }
    BlockWriter later;
    later.add(call_of(kDecoderWithPast, after_later[0]));
    BlockWriter first;
    first.add(call_of(kDecoder, after_first[0]));
    body_.branch("step", "started", outputs, std::move(later).finish(after_later),
                 std::move(first).finish(after_first));
    return {outputs.begin() + 1, outputs.end()};
  }

  document::Node call_of(std::string_view name, const std::string& logits) {
    const graph::Graph& decoder = model(name);
    document::Call call{.model = std::string(name),
                        .outputs = {{"logits", logits}, {"present*", "present*"}}};
    in_file(name, [&] {
      for (const Cache& cache : caches_) {
        if (name == kDecoder && !has_output(decoder, cache.output))
          reject("it has no output '{}', which the next step needs", cache.output);
      }
      for (const graph::ValueId id : decoder.body.parameters) {
        const graph::Value& input = decoder.values[id];
        if (output_feeding(input.name)) {
          call.inputs["past_*"] = "past_*";
        } else {
          call.inputs[input.name] = feed(input);
        }
      }
    });
    return {.op = "call", .call = std::move(call)};
  }

  /// Returns the value for one of a decoder's inputs, which it adds to the body when it is first asked for.
  std::string feed(const graph::Value& input) {
    const auto [entry, is_new] = feeds_.try_emplace(input.name);
    if (!is_new) return entry->second;
    const auto [value, dtype] = write_feed(input);
    const bool fits = !dtype || input.type.dtype.value_or(*dtype) == *dtype;
    return entry->second = fits ? value : body_.cast(value + "_converted", value, input.type.dtype.value());
  }

  /// Returns the value, and its element type if this graph decides that.
  std::pair<std::string, std::optional<DType>> write_feed(const graph::Value& input) {
    const std::string& name = input.name;
    if (name == "input_ids") return {"ids", DType::I64};
    if (name == "use_cache_branch") return {shaped_like(input, "started"), DType::Bool};
    if (name == "num_logits_to_keep" || name == "logits_to_keep")
      return {shaped_like(input, "one"), DType::I64};
    if (name == "attention_mask" || name == "decoder_attention_mask") {
      body_.let("mask_shape", "Concat", {"batch", "total"}, {{"axis", 0}});
      return {body_.let("mask", "Expand", {"one", "mask_shape"}), DType::I64};
    }
    if (name == "cache_position") return {positions(), DType::I64};
    if (name == "position_ids") {
      body_.let("ids_shape", "Shape", {"ids"});
      return {body_.let("row_positions", "Expand", {positions(), "ids_shape"}), DType::I64};
    }
    if (name == "encoder_hidden_states" || name == "encoder_attention_mask") {
      const std::string source = name == "encoder_hidden_states" ? name : "attention_mask";
      if (encoder_ == nullptr) reject("it takes {}, but the folder has no encoder_model.onnx", name);
      if (!encoded_.contains(source))
        reject("it takes {}, but the encoder has no {}", name,
               name == source ? "output last_hidden_state" : "input attention_mask");
      return {source, std::nullopt};
    }
    unsupported(
        "it takes '{}' ({}), which no known family of decoders has. Write the loop as a graph that calls the "
        "file",
        name, to_string(input.type));
  }

  /// Exporters declare a single number either as a scalar or with shape [1].
  std::string shaped_like(const graph::Value& input, const std::string& scalar) {
    if (!input.type.shape || input.type.shape->empty()) return scalar;
    return body_.let(input.name, "Reshape", {scalar, body_.list(input.name + "_shape", {1})});
  }

  /// Returns the positions of `ids`.
  std::string positions() {
    if (std::exchange(has_positions_, true)) return "positions";
    body_.let("seen", "Sub", {"total", body_.size("unseen", "ids", 1)});
    return body_.let("positions", "Range",
                     {body_.let("first_position", "Squeeze", {"seen"}),
                      body_.let("end_position", "Squeeze", {"total"}), "one"});
  }

  const document::Document& document_;
  const document::Callees& callees_;
  Settings settings_;
  const graph::Graph* encoder_ = nullptr;
  std::vector<Cache> caches_;

  BlockWriter main_;
  BlockWriter body_;
  /// These values around the encoder are there for the decoder to read.
  std::set<std::string> encoded_;
  /// These are the values that `feed` has given, by the names of the decoders' inputs.
  std::map<std::string, std::string> feeds_;
  bool has_positions_ = false;
};

}  // namespace

void write_token_loop(document::Document& document, const document::Callees& callees, Settings settings) {
  document.body = TokenLoop(document, callees, std::move(settings)).write();
  // With the decoder's own opset, its nodes need no note of theirs.
  const document::Opsets& opsets = callees.find(kDecoder)->second->opsets;
  const auto standard = opsets.find("");
  document.opsets = {{"", std::max(kOldestOpset, standard != opsets.end() ? standard->second : 0)},
                     {"cleave", 1}};
}

}  // namespace cleave::formats::decoders
