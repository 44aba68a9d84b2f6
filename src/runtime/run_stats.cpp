#include "runtime/run_stats.h"

#include <algorithm>

namespace cleave::runtime {
namespace {

void add_to(std::vector<std::int64_t>& totals, const std::vector<std::int64_t>& counts) {
  totals.resize(std::max(totals.size(), counts.size()));
  std::ranges::transform(counts, totals, totals.begin(), std::plus());
}

}  // namespace

void RunStats::add(const RunStats& other) {
  add_to(counters, other.counters);
  add_to(launches, other.launches);
  add_to(waits, other.waits);
  for (const auto& [route, traffic] : other.transfers) {
    transfers[route].count += traffic.count;
    transfers[route].bytes += traffic.bytes;
  }
  for (const auto& [work, time] : other.times) {
    Time& total = times[work];
    total = {total.runs + time.runs, total.seconds + time.seconds, total.operations + time.operations};
  }
  const auto kept = static_cast<std::ptrdiff_t>(std::min(other.events.size(), most_events - events.size()));
  events.insert(events.end(), other.events.begin(), other.events.begin() + kept);
  dropped_events += other.dropped_events + std::ssize(other.events) - kept;
}

}  // namespace cleave::runtime
