#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "place/plan.h"
#include "support/text.h"

namespace cleave::place {
namespace {

using Row = std::vector<std::string>;

/// A name from a file must not be able to move the terminal's cursor.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
}

std::string tabulate(const std::vector<Row>& rows, std::size_t number_column) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      text += i == number_column ? fmt::format("{:>{}}  ", cell, widths[i])
                                 : fmt::format("{:<{}}  ", cell, widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

std::string to_text(const Plan& plan) {
  std::vector<Row> regions{{"REGION", "KIND", "NODES", "DEVICE", "REASON"}};
  std::size_t total = 0;
  for (std::size_t id = 0; id < plan.partition.regions.size(); ++id) {
    const partition::Region& region = plan.partition.regions[id];
    const Placement& placement = plan.placements[id];
    const std::size_t nodes = operations_of(region).size();
    total += nodes;
    regions.push_back({region.name, std::string(name_of(region.kind)), std::to_string(nodes),
                       plan.devices[placement.device], placement.reason});
  }
  std::vector<Row> transfers{{"TRANSFER", "FROM", "TO", "SIZE", "TYPE"}};
  for (const Transfer& transfer : plan.transfers) {
    transfers.push_back({plan.graph->values[transfer.value].name, plan.devices[transfer.from],
                         plan.devices[transfer.to], transfer.bytes ? format_bytes(*transfer.bytes) : "?",
                         to_string(plan.types[transfer.value])});
  }
  return fmt::format("{}{}\n{} in {}, {}\n", tabulate(regions, 2),
                     plan.transfers.empty() ? "" : "\n" + tabulate(transfers, 3), count_of(total, "node"),
                     count_of(plan.partition.regions.size(), "region"),
                     count_of(plan.transfers.size(), "transfer"));
}

}  // namespace cleave::place
