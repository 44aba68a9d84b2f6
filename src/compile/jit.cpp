#include "compile/jit.h"

#include <malloc.h>

#include <utility>

#include "compile/general.h"
#include "compile/pipeline.h"
#include "graph/weights.h"
#include "ir/interpret.h"
#include "ir/print.h"
#include "lower/lower.h"
#include "runtime/routines/streams.h"
#include "runtime/scheduler.h"
#include "session/variant.h"
#include "support/error.h"

namespace cleave::compile {
namespace {

session::Variant::Interpreter interpreter_of(ir::Function function) {
  return [function = std::move(function)](std::span<const Tensor> inputs, const std::atomic<bool>& stop,
                                          std::span<std::int64_t> counters) {
    const auto poll = [&] {
      if (stop) throw runtime::Stopped{};
    };
    return ir::interpret(function, inputs, {counters, poll});
  };
}

/// Whether the model compiles so fast that a second copy of its code is hardly noticed.
bool is_small(const graph::Graph& graph) {
  constexpr std::int32_t kMostNodes = 1000;
  constexpr std::int64_t kMostBytes = 16 << 20;
  return graph.node_count <= kMostNodes && constant_bytes(graph) <= kMostBytes;
}

class Jit {
 public:
  explicit Jit(session::EngineOptions options)
      : options_(std::move(options)), is_general_(options_.any_size) {}

  session::Engine::Variants operator()(const session::VariantRequest& request) {
    const lower::Options options{
        .devices = options_.reference ? std::vector<ir::DeviceId>() : options_.placement,
        .count_blocks = options_.count || options_.trace,
        // A trace numbers the iterations as the model does.
        .peels_loops = !options_.reference && !options_.trace,
        .custom_ops = options_.custom_ops.get(),
        .probes = request.probes,
        .foreign = &options_.foreign,
        .outputs = request.outputs};
    session::Engine::Variants variants;
    for (Case& each :
         request.inputs ? cases_for_call(request, options) : cases_for_all_sizes(request.graph, options))
      variants.push_back(compile(std::move(each), request));
    // The C library would keep the memory that LLVM has freed, which is more than many models need for a
    // call.
    malloc_trim(0);
    return variants;
  }

 private:
  /// The first call's sizes are constants in its code. Any other sizes get general code. A session that is to
  /// be general from the start has both only if that costs little, since small models gain most from
  /// constants.
  std::vector<Case> cases_for_call(const session::VariantRequest& request, const lower::Options& options) {
    lower::Options fixed = options;
    for (const Tensor& input : *request.inputs)
      fixed.inputs.push_back({input.dtype(), to_shape(input.shape())});
    const lower::Options general = for_inputs_like(request.graph, *request.inputs, options);
    const bool is_like_first = !first_inputs_ || first_inputs_ == fixed.inputs;
    const bool wants_general = general.sizes.count > 0 && (is_general_ || !is_like_first);

    std::vector<Case> cases = wants_general ? general_cases(request.graph, general) : std::vector<Case>();
    if (cases.empty() || (is_like_first && is_small(request.graph)))
      cases.insert(cases.begin(), {fixed, lower::lower(request.graph, fixed)});
    if (!first_inputs_) first_inputs_ = fixed.inputs;
    is_general_ = is_general_ || wants_general;
    return cases;
  }

  /// Gives none if the call is ill-typed, or its code cannot be general. Lowering for the call's own sizes
  /// then either works, or fails with those sizes in its message.
  std::vector<Case> general_cases(const graph::Graph& graph, lower::Options general) const {
    std::vector<Case> cases;
    try {
      cases.push_back(case_of_call(graph, general));
      if (!options_.any_size && cases.back().expects_usual_sizes && is_small(graph)) {
        general.sizes.are_usual = false;
        cases.push_back(case_of_call(graph, general));
      }
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Bug || error.kind() == ErrorKind::Interrupted) throw;
    }
    return cases;
  }

  /// Gives none if only a call can say what to compile for.
  std::vector<Case> cases_for_all_sizes(const graph::Graph& graph, const lower::Options& options) {
    std::vector<Case> cases;
    try {
      if (declares_its_inputs(graph)) cases = all_declared_cases(graph, options);
    } catch (const ir::OpenSize&) {  // NOLINT(bugprone-empty-catch): A call will give that size.
    }
    if (cases.empty()) lower::require_supported(graph, options);
    is_general_ = true;
    return cases;
  }

  std::shared_ptr<session::Variant> compile(Case lowered, const session::VariantRequest& request) {
    auto variant = std::make_shared<session::Variant>();
    variant->signature = lowered.signature();
    variant->outputs = request.outputs;
    ir::Function& function = lowered.function;
    continue_streams(function.body);
    const Listing listing = next_listing();
    if (options_.reference) {
      if (listing) listing("lowered.ir", to_string(function));
      variant->interpret = interpreter_of(std::move(function));
    } else {
      variant->executable.emplace(
          to_program(std::move(function), options_.devices, codegen::cpu::host_target(), request.workers,
                     {options_.trace, listing}),
          options_.devices, request.store);
    }
    return variant;
  }

  void continue_streams(ir::Block& block) {
    for (ir::Instruction& instruction : block.instructions) {
      if (auto* call = std::get_if<ir::Call>(&instruction.op))
        call->routine = streams_.share(call->routine, instruction.origin);
      for (ir::Block& inner : instruction.blocks) continue_streams(inner);
    }
  }

  /// Each compilation's texts start with its number.
  Listing next_listing() {
    if (!options_.listing) return nullptr;
    return [this, number = listings_++](const std::string& name, std::string text) {
      options_.listing(fmt::format("{}-{}", number, name), std::move(text));
    };
  }

  session::EngineOptions options_;
  std::optional<std::vector<TensorType>> first_inputs_;
  bool is_general_;
  runtime::routines::RandomStreams streams_;
  int listings_ = 0;
};

}  // namespace

session::Engine::Compiler jit_compiler(session::EngineOptions options) { return Jit(std::move(options)); }

session::Engine jit_engine(std::shared_ptr<const graph::Graph> graph, const session::EngineOptions& options) {
  return {std::move(graph), options, jit_compiler(options)};
}

}  // namespace cleave::compile
