#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "cli/open_session.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "support/error.h"
#include "support/files/file.h"
#include "support/json_writer.h"

namespace cleave::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr double kWarmUpShare = 0.2;
constexpr std::int64_t kMinRuns = 3;

/// The times of calls. Beyond a limit it keeps an even sample, so that it does not swell the memory it
/// reports.
class Timings {
 public:
  void add(double microseconds) {
    min_ = std::min(min_, microseconds);
    if (runs_++ % stride_ != 0) return;
    sample_.push_back(microseconds);
    if (sample_.size() < kMaxSample) return;
    // An odd factor keeps both of two alternating inputs in the sample.
    for (std::size_t i = 0; i < kMaxSample / 3; ++i) sample_[i] = sample_[3 * i];
    sample_.resize(kMaxSample / 3);
    stride_ *= 3;
  }

  std::int64_t runs() const { return runs_; }
  double min() const { return min_; }
  double quantile(double share) {
    std::ranges::sort(sample_);
    return sample_[static_cast<std::size_t>(share * static_cast<double>(sample_.size()))];
  }

 private:
  static constexpr std::size_t kMaxSample = 60'000;

  std::vector<double> sample_;
  std::int64_t runs_ = 0;
  std::int64_t stride_ = 1;
  double min_ = std::numeric_limits<double>::infinity();
};

/// Makes the calls in turn. Each time includes the release of the call's outputs.
Timings time_calls(session::Session& session, const std::vector<std::vector<Tensor>>& calls,
                   const session::CallOptions& options, Seconds budget, std::int64_t min_runs) {
  Timings timings;
  const Clock::time_point start = Clock::now();
  for (Clock::time_point end = start; end - start < budget || timings.runs() < min_runs;) {
    const std::vector<Tensor>& inputs = calls[timings.runs() % calls.size()];
    const Clock::time_point begin = Clock::now();
    session.run(inputs, options);
    end = Clock::now();
    timings.add(Microseconds(end - begin).count());
  }
  return timings;
}

Timings warm_up_and_time(session::Session& session, const Arguments& arguments,
                         const std::vector<std::vector<Tensor>>& calls, const session::CallOptions& options) {
  const Seconds budget(arguments.seconds);
  // The warm-up takes two rounds, because the model is compiled again when a size is seen to vary.
  with_progress(arguments.console, "Warming up", [&] {
    time_calls(session, calls, options, budget * kWarmUpShare, 2 * std::ssize(calls) - 1);
  });
  const Progress progress(arguments.console, "Timing", budget);
  return time_calls(session, calls, options, budget, kMinRuns);
}

/// This uses a session of its own, because reading the clock around each kernel slows the calls.
session::Breakdown measure_breakdown(Arguments arguments, const std::vector<std::vector<Tensor>>& calls) {
  const Progress progress(arguments.console, "Timing each kernel");
  arguments.console = {.quiet = true};  // The first session has shown the warnings.
  arguments.session.breakdown = true;
  session::Session session = open_session(arguments, arguments.session);
  const session::CallOptions options = prepare_calls(session, arguments);
  for (const std::vector<Tensor>& inputs : calls) session.run(inputs, options);
  time_calls(session, calls, options, Seconds(arguments.seconds), kMinRuns);
  return session.breakdown();
}

/// getrusage would include the peak of the process that started this one.
double peak_resident_megabytes() {
  constexpr std::string_view kKey = "VmHWM:";
  const std::string status = read_file("/proc/self/status");
  const std::size_t at = status.find(kKey);
  if (at == std::string::npos) fail_run("this system does not report a process's peak memory");
  return std::stod(status.substr(at + kKey.size())) / 1024;
}

}  // namespace

void bench(const Arguments& arguments) {
  session::Session session = open_session(arguments, arguments.session);
  const std::vector<std::vector<Tensor>> calls =
      session::gather_calls(*session.plan().graph, arguments.inputs);
  const session::CallOptions options = prepare_calls(session, arguments);
  with_progress(arguments.console, "Compiling", [&] { session.run(calls[0], options); });
  const double first_result_ms = Microseconds(Clock::now() - arguments.start).count() / 1000;

  Timings timings = warm_up_and_time(session, arguments, calls, options);
  arguments.console.warn(session.device_warnings());
  const double median = timings.quantile(0.5);
  const double p99 = timings.quantile(0.99);
  const double peak = peak_resident_megabytes();
  std::string text = fmt::format(
      "{}, min {:.2f} us, p99 {:.2f} us over {} runs\nfirst "
      "result after {:.0f} ms, peak memory {:.0f} MiB\n",
      styled(fmt::format("median {:.2f} us", median), Style::Strong, Stream::Out), timings.min(), p99,
      timings.runs(), first_result_ms, peak);
  JsonValue json{{"median_us", to_thousandths(median)},
                 {"min_us", to_thousandths(timings.min())},
                 {"p99_us", to_thousandths(p99)},
                 {"runs", timings.runs()},
                 {"first_result_ms", to_thousandths(first_result_ms)},
                 {"peak_rss_mb", to_thousandths(peak)}};
  if (arguments.breakdown) {
    const session::Breakdown breakdown = measure_breakdown(arguments, calls);
    text += "\n" + to_text(breakdown);
    json["breakdown"] = to_json_value(breakdown);
  }
  arguments.console.result(text, format_json(json, JsonLayout::OneLine) + "\n");
}

}  // namespace cleave::cli
