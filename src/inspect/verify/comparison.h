#pragma once

#include <functional>
#include <vector>

#include "inspect/verify/judge.h"
#include "inspect/verify/pairing.h"
#include "inspect/verify/partner.h"
#include "inspect/verify/verify.h"

namespace cleave::inspect {

/// These are the model under test and its reference, which is the same graph if the interpreter runs it.
struct Contestants {
  const driver::Model& model;
  const driver::Model& other;
  session::SessionOptions other_options;
  const VerifyOptions& options;

  bool is_one_model() const { return &model == &other; }
};

/// This is one value as both runs computed it.
struct Sighting {
  graph::ValueId value = 0;
  const Iteration& iteration;
  const Tensor& found;
  const Tensor& expected;
  /// This is the first input of the value's node, or null.
  const Tensor* input = nullptr;
};

/// A comparison opens both models, and runs them side by side.
class Comparison {
 public:
  /// A referee looks at a value, and says whether the run under test should go on with the reference's.
  using Referee = std::function<bool(const Sighting&)>;
  /// A referee throws this to end the runs. So does a branch or a loop that goes another way in each.
  struct Ended {};

  explicit Comparison(const Contestants& contestants);

  const Outline& ours() const { return ours_; }
  const Outline& theirs() const { return theirs_; }
  const Pairing& pairing() const { return pairing_; }
  Judge& judge() { return judge_; }

  /// Shows the pair to the referee each time that it is computed. Its answer counts only if `may_steer`.
  void watch(Pairing::Values pair, bool may_steer, const Referee& referee);

  /// Makes the calls, and compares their outputs. If `unwatched` is given, its outputs are compared too.
  Verdict finish(const Calls& calls, session::Session* unwatched = nullptr);
  /// Makes the calls with the code that `finish` would run, but with no reference and no referee. It returns
  /// the outputs of each call.
  Calls finish_alone(const Calls& calls);

 private:
  void watch_control(const Pairing::Controls& pair);
  std::vector<Tensor> their_inputs(const std::vector<Tensor>& inputs) const;
  std::vector<Tensor> run_both(const std::vector<Tensor>& inputs);
  void check_outputs(const std::vector<Tensor>& found, const std::vector<Tensor>& expected);

  session::Session our_session_;
  session::Session their_session_;
  const Outline ours_;
  const Outline theirs_;
  const Pairing pairing_;
  Verdict verdict_;
  Watcher our_watcher_{ours_};
  Watcher their_watcher_{theirs_};
  Judge judge_;
  /// Each watched pair and control has its own number in the partner's events.
  std::size_t event_count_ = 0;
  /// This is the partner of the current call, or null if the model under test runs alone.
  Partner* partner_ = nullptr;
};

}  // namespace cleave::inspect
