#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "plan/plan.h"
#include "plan/report/conditions.h"
#include "plan/report/figures.h"
#include "support/text.h"

namespace cleave::plan {
namespace {

/// Parameters of the terminal's SGR sequence.
constexpr std::string_view kBold = "1";
constexpr std::string_view kFaint = "2";
/// The cpu is blue. None is red or green, which many readers cannot tell apart.
constexpr std::string_view kHostColour = "34";
constexpr std::array<std::string_view, 3> kDeviceColours{"33", "35", "36"};

struct Cell {
  std::string text;
  std::string_view style;
  /// Such a cell ends its row, and runs on under the later columns.
  bool spans = false;
};
using Row = std::vector<Cell>;

/// A name from a file must not be able to move the terminal's cursor.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
}

/// In characters of UTF-8.
std::size_t width_of(const Cell& cell) {
  return cell.spans ? 0
                    : std::ranges::count_if(cell.text, [](unsigned char c) { return (c & 0xc0) != 0x80; });
}

/// `sides` has '<' or '>' for each column.
std::string tabulate(const std::vector<Row>& rows, std::string_view sides, bool in_colour) {
  std::vector<std::size_t> widths(sides.size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      std::string cell = printable(row[i].text);
      if (in_colour && !row[i].style.empty()) cell = fmt::format("\x1b[{}m{}\x1b[0m", row[i].style, cell);
      text += (sides[i] == '>' ? padding + cell : cell + padding) + "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

Row heading(std::initializer_list<const char*> titles) {
  Row row;
  for (const char* title : titles) row.push_back({title, kBold});
  return row;
}

Cell device_cell(const Plan& plan, DeviceId device) {
  return {plan.devices[device],
          device == kCpu ? kHostColour : kDeviceColours[(device - 1) % kDeviceColours.size()]};
}

Cell flops_cell(const Load& load) {
  if (!load.flops) return {"?"};
  return {*load.flops == 0 ? "" : format_flops(*load.flops)};
}

Cell weights_cell(const Load& load) { return {load.weight_bytes > 0 ? format_bytes(load.weight_bytes) : ""}; }

Cell condition_cell(const Plan& plan, const graph::Node& node, const std::string& condition) {
  const char* word = node.control == graph::Control::If     ? "if"
                     : node.control == graph::Control::Scan ? "for"
                                                            : "while";
  const auto decided = plan.decided.find(node.id);
  const std::string verdict =
      decided == plan.decided.end() ? "" : fmt::format(" (always {} here)", decided->second);
  return {fmt::format("{} {}{}", word, condition, verdict), kBold, /*spans=*/true};
}

/// By region id: the copies that its nodes may be the first to need, as "2 (1.5 KiB)".
std::vector<std::string> copies_by_region(const Plan& plan) {
  const std::vector<partition::Region>& regions = plan.partition.regions;
  std::map<const graph::Node*, std::size_t> homes;
  for (std::size_t id = 0; id < regions.size() && !plan.transfers.empty(); ++id) {
    for (const graph::Node* node : operations_of(regions[id])) homes[node] = id;
  }
  std::vector<std::set<const Transfer*>> needs(regions.size());
  for (const Transfer& transfer : plan.transfers) {
    for (const graph::Node* reader : transfer.readers) {
      if (const auto home = homes.find(reader); home != homes.end()) needs[home->second].insert(&transfer);
    }
  }
  std::vector<std::string> texts;
  for (const std::set<const Transfer*>& copies : needs) {
    std::int64_t bytes = 0;
    const bool is_known = std::ranges::all_of(copies, [&](const Transfer* copy) {
      return copy->bytes && !__builtin_add_overflow(bytes, *copy->bytes, &bytes);
    });
    texts.push_back(
        copies.empty() ? "" : fmt::format("{} ({})", copies.size(), is_known ? format_bytes(bytes) : "?"));
  }
  return texts;
}

/// The regions as their names nest, with a line of its own for each name that only holds others.
class Tree {
 public:
  explicit Tree(const Plan& plan) : root_(plan.partition.main.name) {
    const std::vector<std::string> copies = copies_by_region(plan);
    const std::vector<bool> is_dead = find_dead_blocks(plan);
    for (std::size_t id = 0; id < plan.partition.regions.size(); ++id) {
      const partition::Region& region = plan.partition.regions[id];
      const Load load = load_of(plan, region.nodes);
      Line& line = add(region.name);
      line.is_dead = is_dead[region.block];
      line.cells = {device_cell(plan, plan.placements[id].device),
                    {std::to_string(operations_of(region).size())},
                    plan.node_flops.empty() ? Cell() : flops_cell(load),
                    weights_cell(load),
                    {copies[id]},
                    {plan.placements[id].reason + (line.is_dead ? " (never runs)" : ""), kFaint}};
    }
    const auto conditions = describe_conditions(*plan.graph);
    for_each_control(plan.partition.main, [&](const partition::Control& control) {
      add(control.name).cells = {condition_cell(plan, *control.node, conditions.at(control.node->id))};
    });
  }

  std::vector<Row> rows() const {
    std::vector<Row> rows{heading({"REGION", "DEVICE", "NODES", "FLOPS", "WEIGHTS", "COPIES IN", "REASON"})};
    list(root_, "", "", rows);
    return rows;
  }

 private:
  struct Line {
    Row cells;
    std::vector<std::string> children;
    bool is_dead = false;
  };

  Line& add(const std::string& name) {
    const auto [entry, is_new] = lines_.try_emplace(name);
    if (is_new) {
      const std::size_t dot = name.rfind('.');
      add(dot == std::string::npos ? root_ : name.substr(0, dot)).children.push_back(name);
    }
    return entry->second;
  }

  void list(const std::string& name, const std::string& lead, const std::string& indent,
            std::vector<Row>& rows) const {
    const Line& line = lines_.at(name);
    Row& row = rows.emplace_back(Row{{lead + name}});
    row.insert(row.end(), line.cells.begin(), line.cells.end());
    if (line.is_dead) {
      for (Cell& cell : row) cell.style = kFaint;
    }
    for (const std::string& child : line.children) {
      const bool is_last = &child == &line.children.back();
      list(child, indent + (is_last ? "└─ " : "├─ "), indent + (is_last ? "   " : "│  "), rows);
    }
  }

  std::string root_;
  std::map<std::string, Line> lines_{{root_, {}}};
};

/// A family of values that go the same way has one row, at the place of its first member.
std::string transfer_table(const Plan& plan, bool in_colour) {
  if (plan.transfers.empty()) return "";
  std::map<std::pair<DeviceId, DeviceId>, std::vector<const Transfer*>> ways;
  for (const Transfer& transfer : plan.transfers) ways[{transfer.from, transfer.to}].push_back(&transfer);
  std::map<const Transfer*, Row> ordered;
  for (const auto& [way, transfers] : ways) {
    std::vector<graph::ValueId> values;
    std::vector<std::string> names;
    for (const Transfer* transfer : transfers)
      names.push_back(plan.graph->values[values.emplace_back(transfer->value)].name);
    for (const Family& family : find_families(names)) {
      const Transfer* first = transfers[family.members[0]];
      const bool is_alone = family.members.size() == 1;
      ordered[first] = {
          {family.name},
          device_cell(plan, first->from),
          device_cell(plan, first->to),
          {is_alone ? to_string(shown_type(plan, first->value)) : describe_family(plan, family, values)},
          {(is_alone ? "" : "the first: ") + first->reason, kFaint}};
    }
  }
  std::vector<Row> rows{heading({"TRANSFER", "FROM", "TO", "TYPE", "REASON"})};
  for (auto& [first, row] : ordered) rows.push_back(std::move(row));
  return "\n" + tabulate(rows, "<<<<<", in_colour);
}

std::string note_on_loops(const Plan& plan) {
  bool is_needed = false;
  graph::for_each_node(plan.graph->body,
                       [&](const graph::Node& node) { is_needed = is_needed || is_costly_loop(plan, node); });
  return is_needed ? "FLOPs inside a loop are for one iteration.\n" : "";
}

std::size_t count_modules(const Module& parent) {
  std::size_t count = parent.children.size();
  for (const Module& module : parent.children) count += count_modules(module);
  return count;
}

/// In a large model it lists only the outermost modules, and those that have a share of the work or weights.
class ModuleTable {
 public:
  explicit ModuleTable(const Plan& plan)
      : plan_(plan),
        root_(modules_of(plan)),
        whole_(load_of(plan, root_.nodes)),
        has_shares_(has_shares(plan)) {
    constexpr std::size_t kMostRows = 40;
    constexpr double kLeastShare = 0.02;
    least_share_ = count_modules(root_) > kMostRows ? kLeastShare : 0;
    list(root_, "");
  }

  std::string text(bool in_colour) && {
    if (root_.children.empty()) return "The nodes' names have no paths, so there are no modules.\n";
    const std::size_t hidden = count_modules(root_) + 1 - rows_.size();
    if (!root_.own.empty()) add_row("(in no module)", root_.own, "");
    std::string text = tabulate(rows_, "<>>>>><", in_colour) + "\n";
    if (hidden > 0)
      text += fmt::format("Left out: {}, which --json lists.\n", count_of(hidden, "smaller module"));
    if (!has_shares_) text += "Where FLOPs depend on the inputs, --inputs gives them.\n";
    return text + note_on_loops(plan_) + "A pattern under \"nodes\" in a config places its module.\n";
  }

 private:
  void add_row(std::string label, const std::vector<const graph::Node*>& nodes, std::string repeats) {
    const Load load = load_of(plan_, nodes);
    std::set<DeviceId> devices;
    for (const graph::Node* node : nodes) devices.insert(plan_.node_devices[node->id]);
    const bool has_share = has_shares_ && load.flops > 0;
    rows_.push_back({{std::move(label)},
                     {std::move(repeats)},
                     {std::to_string(nodes.size())},
                     flops_cell(load),
                     {has_share ? format_share(*load.flops, whole_.estimate) : ""},
                     weights_cell(load),
                     devices.size() == 1
                         ? device_cell(plan_, *devices.begin())
                         : Cell{join(devices, ", ", [&](DeviceId id) { return plan_.devices[id]; })}});
  }

  bool matters(const Module& module) const {
    const Load load = load_of(plan_, module.nodes);
    return least_share_ == 0 || load.estimate > least_share_ * whole_.estimate ||
           static_cast<double>(load.weight_bytes) > least_share_ * static_cast<double>(whole_.weight_bytes);
  }

  void list(const Module& parent, const std::string& indent) {
    const bool is_outermost = &parent == &root_;
    std::vector<const Module*> shown;
    for (const Module& module : parent.children) {
      if (is_outermost || matters(module)) shown.push_back(&module);
    }
    for (const Module* module : shown) {
      const bool is_last = module == shown.back();
      const std::string lead = is_outermost ? "" : indent + (is_last ? "└─ " : "├─ ");
      add_row(lead + module->pattern, module->nodes,
              module->repeats > 1 ? fmt::format("×{}", module->repeats) : "");
      list(*module, is_outermost ? "" : indent + (is_last ? "   " : "│  "));
    }
  }

  const Plan& plan_;
  Module root_;
  Load whole_;
  bool has_shares_;
  double least_share_ = 0;
  std::vector<Row> rows_{heading({"MODULE", "LAYERS", "NODES", "FLOPS", "SHARE", "WEIGHTS", "DEVICE"})};
};

std::string totals(const Plan& plan) {
  std::size_t nodes = 0;
  for (const partition::Region& region : plan.partition.regions) nodes += operations_of(region).size();
  std::vector<std::string> peaks;
  peaks.reserve(plan.peak_bytes.size());
  for (std::size_t id = 0; id < plan.peak_bytes.size(); ++id)
    peaks.push_back(fmt::format("{}{} on {}", plan.are_peaks_lower_bounds ? "at least " : "",
                                format_bytes(plan.peak_bytes[id]), plan.devices[id]));
  return fmt::format("\n{} in {}, {}\n{}", count_of(nodes, "node"),
                     count_of(plan.partition.regions.size(), "region"),
                     count_of(plan.transfers.size(), "transfer"),
                     peaks.empty() ? "" : "Peak memory: " + join(peaks, ", ") + "\n");
}

}  // namespace

std::string to_text(const Plan& plan, bool in_colour) {
  return tabulate(Tree(plan).rows(), "<<>>>><", in_colour) + transfer_table(plan, in_colour) + totals(plan) +
         note_on_loops(plan);
}

std::string modules_to_text(const Plan& plan, bool in_colour) { return ModuleTable(plan).text(in_colour); }

}  // namespace cleave::plan
