#include "inspect/verify/narrow.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <iterator>
#include <ranges>
#include <set>
#include <string_view>
#include <utility>

#include "driver/open_session.h"
#include "lower/lower.h"
#include "plan/report/figures.h"
#include "support/error.h"

namespace cleave::inspect {
namespace {

using graph::ValueId;
using ValueSet = std::set<ValueId>;

/// An error of this share of the tolerance counts as amplified. The margin keeps it within the tolerance in
/// a later run, which rounds differently.
constexpr double kDriftShare = 0.1;

/// Each one takes a bisection, and so a few compilations.
constexpr int kMostCutsDropped = 8;

bool rounds_to_whole(std::string op) {
  constexpr std::array<std::string_view, 5> kWords{"round", "floor", "ceil", "trunc", "sign"};
  for (char& letter : op) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return std::ranges::any_of(kWords,
                             [&](std::string_view word) { return op.find(word) != std::string::npos; });
}

/// This sorts a graph's values by what may be done with them.
class Roles {
 public:
  explicit Roles(const graph::Graph& graph)
      : types_(lower::infer_types(graph)),
        is_shape_(plan::find_shape_arithmetic(graph, types_)),
        is_data_(graph.values.size()) {
    for (const ValueId input : graph.body.parameters) is_data_[input] = true;
    graph::for_each_node(graph.body, [&](const graph::Node& node) { classify(graph, node); });
  }

  /// Shape arithmetic makes no kernel, and watching it would slow the compiler down.
  bool is_worth_watching(const Origin& origin) const {
    return origin.node == nullptr || !is_shape_[origin.node->id];
  }
  /// The compiler may need to know a value that only constants and sizes decide, so that cannot be replaced.
  bool may_steer(ValueId value) const { return is_data_[value]; }
  /// These are the outputs of the nodes that turn floats into whole numbers or booleans.
  const ValueSet& thresholds() const { return thresholds_; }

 private:
  bool holds_floats(ValueId value) const {
    return value != graph::kNoValue && types_[value].dtype && is_float(*types_[value].dtype);
  }

  void classify(const graph::Graph& graph, const graph::Node& node) {
    const auto is_data = [&](ValueId value) { return value != graph::kNoValue && is_data_[value]; };
    for (const graph::Block& block : node.blocks) {
      for (const ValueId parameter : block.parameters) is_data_[parameter] = holds_floats(parameter);
    }
    if (is_shape_[node.id]) return;
    const bool reads_data = std::ranges::any_of(node.inputs, is_data);
    const bool reads_floats = std::ranges::any_of(
        node.inputs, [&](ValueId value) { return is_data(value) && holds_floats(value); });
    for (const ValueId output : node.outputs) {
      if (output == graph::kNoValue) continue;
      // A random op gives data, whatever it reads.
      const bool is_opaque = !node.blocks.empty() || (!reads_data && lower::draws_numbers(graph, node));
      is_data_[output] = is_opaque ? holds_floats(output) : reads_data;
      if (node.blocks.empty() && reads_floats && (!holds_floats(output) || rounds_to_whole(node.op)))
        thresholds_.insert(output);
    }
  }

  std::vector<graph::Type> types_;
  std::vector<bool> is_shape_;
  std::vector<bool> is_data_;
  ValueSet thresholds_;
};

class Narrower {
 public:
  Narrower(Verdict verdict, const Contestants& contestants, const Calls& calls)
      : verdict_(std::move(verdict)),
        contestants_(contestants),
        tolerance_(contestants.options.tolerance),
        calls_(calls) {}

  Verdict narrow() && {
    try {
      if (every_node_only_rounds()) explain_by_rounding();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Interrupted) throw;
      verdict_.notes.push_back(fmt::format("the difference could not be narrowed down: {}", error.what()));
    }
    return std::move(verdict_);
  }

 private:
  /// Watches the values in `only`, or all if it is null.
  void watch(Comparison& comparison, const ValueSet* only, const Comparison::Referee& referee) {
    const Outline& ours = comparison.ours();
    if (!roles_) roles_.emplace(ours.graph());
    const auto pairs = contestants_.is_one_model()
                           ? pair_all_values(ours)
                           : pair_nodes(ours, comparison.theirs(), comparison.pairing());
    for (const Pairing::Values pair : pairs) {
      if (only != nullptr ? only->contains(pair.ours) : roles_->is_worth_watching(ours.origin_of(pair.ours)))
        comparison.watch(pair, roles_->may_steer(pair.ours), referee);
    }
  }

  Verdict run(Comparison& comparison, const ValueSet* only, const Comparison::Referee& referee) {
    watch(comparison, only, referee);
    return comparison.finish(calls_);
  }

  /// A tolerance that the user gave holds for every value. The usual one makes room for the rounding of a
  /// sum.
  void end_at_fault(Comparison& comparison, const Sighting& seen) const {
    if (!tolerance_.rtol && !tolerance_.atol && is_cancellation(seen.found, seen.expected)) return;
    if (!comparison.judge().check_value(seen.value, seen.iteration, seen.found, seen.expected))
      throw Comparison::Ended{};
  }

  void blame(Verdict found) {
    verdict_.first = std::move(found.first);
    verdict_.reproduction = std::move(found.reproduction);
  }

  bool every_node_only_rounds() {
    Comparison comparison(contestants_);
    std::optional<Difference> inexact;
    std::int64_t count = 0;
    Verdict isolated = run(comparison, nullptr, [&](const Sighting& seen) {
      ++count;
      end_at_fault(comparison, seen);
      if (!inexact && !is_rounding(seen.found, seen.expected, seen.input))
        inexact = comparison.judge().locate(seen.value, seen.iteration, {});
      return true;
    });
    if (isolated.first) {
      if (!isolated.turn) blame(std::move(isolated));
      return false;
    }
    if (inexact) {
      verdict_.notes.push_back(
          fmt::format("given the same inputs, every node is within the tolerance, but '{}' ({}){} is the "
                      "first that differs by more than rounding",
                      inexact->node, inexact->op, describe(inexact->iteration)));
      return false;
    }
    verdict_.comparisons += count;
    return true;
  }

  /// Lets rounding grow, and steers the run back only where it has grown large. Only the values in `suspects`
  /// can count as amplified, unless it is null.
  void find_amplifiers(const ValueSet* only, const ValueSet* suspects) {
    Comparison comparison(contestants_);
    Tolerance strict = tolerance_;
    strict.share = kDriftShare;
    bool is_beyond = false;
    run(comparison, only, [&](const Sighting& seen) {
      std::optional<Mismatch> drift = compare(seen.found, seen.expected, strict, Types::Alike);
      if (!drift || (suspects != nullptr && !suspects->contains(seen.value))) return drift.has_value();
      add_cuts(comparison.ours(), seen.value);
      if (is_beyond) return true;
      // The best example is the first value that jumps past the whole tolerance.
      std::optional<Mismatch> jump = compare(seen.found, seen.expected, tolerance_, Types::Alike);
      is_beyond = jump.has_value();
      if (jump || !amplifier_)
        amplifier_ = comparison.judge().locate(seen.value, seen.iteration, jump.value_or(*drift));
      return true;
    });
    for (const ValueId value : roles_->thresholds()) add_cuts(comparison.ours(), value);
  }

  void add_cuts(const Outline& outline, ValueId amplified) {
    cuts_.insert(amplified);
    if (const graph::Node* node = outline.origin_of(amplified).node)
      cuts_.insert(node->inputs.begin(), node->inputs.end());
  }

  void explain_by_rounding() {
    find_amplifiers(nullptr, nullptr);
    // Fused nodes round in their own way, so a threshold may be crossed only when they are fused.
    if (const ValueSet cuts = cuts_; !amplifier_ && !cuts.empty())
      find_amplifiers(&cuts, &roles_->thresholds());
    if (amplifier_) {
      Verdict fused = run_between_cuts();
      if (!fused.first) return excuse_unless_fusion_matters();
      blame(std::move(fused));
    }
    verdict_.notes.emplace_back(
        "no node differs when it runs alone, so the difference comes from nodes that are fused");
  }

  Verdict run_between_cuts() {
    Comparison comparison(contestants_);
    return run(comparison, &cuts_, [&](const Sighting& seen) {
      end_at_fault(comparison, seen);
      return true;
    });
  }

  /// Returns the outputs of a run that goes its own way, with nothing fused across the first `count` cuts.
  Calls outputs_with_cuts(std::size_t count) {
    const ValueSet cuts(cuts_.begin(), std::next(cuts_.begin(), static_cast<std::ptrdiff_t>(count)));
    Comparison comparison(contestants_);
    watch(comparison, &cuts, nullptr);
    return comparison.finish_alone(calls_);
  }

  bool agree(const Calls& found, const Calls& expected) const {
    return std::ranges::equal(found, expected, [&](const auto& outputs, const auto& others) {
      return std::ranges::equal(outputs, others, [&](const Tensor& output, const Tensor& other) {
        return !compare(output, other, tolerance_, Types::Same);
      });
    });
  }

  /// Finds a cut without which the outputs change. There is none if they change even with no cut at all.
  std::optional<ValueId> find_telling_cut(const Calls& outputs) {
    const auto counts = std::views::iota(std::size_t{0}, cuts_.size());
    const auto is_too_few = [&](std::size_t count) { return !agree(outputs_with_cuts(count), outputs); };
    const auto needed = std::ranges::partition_point(counts, is_too_few) - counts.begin();
    return needed > 0 ? std::optional(*std::next(cuts_.begin(), needed - 1)) : std::nullopt;
  }

  /// Drops the cut, and checks the code that is left. The cuts before it often change the rounding too, and
  /// each would take a bisection of its own, so it first tries to do without them all.
  bool passes_without(ValueId cut) {
    cuts_.erase(cut);
    ValueSet earlier(cuts_.begin(), cuts_.lower_bound(cut));
    cuts_.erase(cuts_.begin(), cuts_.lower_bound(cut));
    if (!run_between_cuts().first) return true;
    if (earlier.empty()) return false;
    cuts_.merge(earlier);
    return !run_between_cuts().first;
  }

  /// The code that has been checked is cut at each amplifier, and a user's code is not. The check therefore
  /// counts only if both give the same outputs. A cut that changes them may only change the rounding, so the
  /// check is made again without it.
  void excuse_unless_fusion_matters() {
    session::Session session = driver::open_session(contestants_.model, contestants_.options.session);
    Calls unwatched;
    for (const std::vector<Tensor>& call : calls_)
      unwatched.push_back(session.run(call, {.returns_state = true}));
    for (int dropped = 0;; ++dropped) {
      const Calls checked = outputs_with_cuts(cuts_.size());
      if (agree(unwatched, checked)) return excuse();
      const std::optional<ValueId> cut = find_telling_cut(checked);
      if (!cut)
        return void(verdict_.notes.emplace_back("the outputs change when no branch or loop is watched"));
      if (dropped < kMostCutsDropped && passes_without(*cut)) continue;
      verdict_.notes.push_back(fmt::format(
          "no node differs when it runs alone, but the outputs change when '{}' is fused into what "
          "reads it, so rounding is not shown to explain the difference",
          session.plan().graph->values[*cut].name));
      return;
    }
  }

  void excuse() {
    verdict_.rounding = {*amplifier_, *std::exchange(verdict_.first, std::nullopt)};
    verdict_.reproduction.reset();
  }

  Verdict verdict_;
  const Contestants& contestants_;
  const Tolerance& tolerance_;
  const Calls& calls_;
  std::optional<Roles> roles_;
  std::optional<Difference> amplifier_;
  /// These are the inputs and outputs of the nodes that amplify rounding, or that could.
  ValueSet cuts_;
};

}  // namespace

Verdict narrow(Verdict verdict, const Contestants& contestants, const Calls& calls) {
  return Narrower(std::move(verdict), contestants, calls).narrow();
}

}  // namespace cleave::inspect
