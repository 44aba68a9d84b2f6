#include "session/stats.h"

#include <nlohmann/json.hpp>

#include "support/json_writer.h"

namespace cleave::session {

Stats stats_of(const plan::Plan& plan, const Counts& init, Counts calls) {
  Stats stats{.compilations = calls.compilations};
  for (std::size_t id = 0; id < plan.partition.regions.size(); ++id) {
    const partition::Region& region = plan.partition.regions[id];
    stats.regions.push_back({region.name, plan.devices[plan.placements[id].device],
                             region.kind == partition::Kind::Init
                                 ? init.run_stats.counters.at(region.block)
                                 : calls.run_stats.counters.at(region.block)});
  }
  calls.run_stats.add(init.run_stats);
  for (std::size_t id = 0; id < calls.run_stats.launches.size(); ++id) {
    stats.launches.push_back({plan.devices[id], calls.run_stats.launches[id]});
    if (id != plan::kCpu) stats.waits.push_back({plan.devices[id], calls.run_stats.waits.at(id)});
  }
  for (const auto& [route, traffic] : calls.run_stats.transfers) {
    const auto& [value, from, to] = route;
    stats.transfers.push_back({value, plan.devices[from], plan.devices[to], traffic.count, traffic.bytes});
  }
  return stats;
}

std::string to_json(const Stats& stats) {
  JsonValue regions = JsonValue::object();
  for (const auto& [name, device, runs] : stats.regions)
    add_member(regions, name, {{"device", device}, {"runs", runs}});
  JsonValue launches = JsonValue::object();
  for (const auto& [device, count] : stats.launches) launches[device] = count;
  JsonValue waits = JsonValue::object();
  for (const auto& [device, count] : stats.waits) waits[device] = count;
  JsonValue transfers = JsonValue::array();
  for (const auto& [value, from, to, count, bytes] : stats.transfers)
    transfers.push_back({{"value", value}, {"from", from}, {"to", to}, {"count", count}, {"bytes", bytes}});
  return format_json({{"regions", regions},
                      {"launches", launches},
                      {"waits", waits},
                      {"transfers", transfers},
                      {"compilations", stats.compilations}});
}

}  // namespace cleave::session
