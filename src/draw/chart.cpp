#include "draw/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "draw/emphasis.h"
#include "draw/flow.h"
#include "draw/looks.h"
#include "draw/markup.h"
#include "draw/module_chart.h"

namespace cleave::draw {
namespace {

using graph::ValueId;
using partition::Control;
using partition::RegionId;
using partition::Scope;
using Boxes = std::vector<BoxId>;

constexpr BoxId kNoBox = -1;
/// A larger region stays one box: nobody could read it, and dot would stall.
constexpr std::size_t kMostNodesShown = 500;
/// With more control nodes than this, the innermost Ifs shrink to cards.
constexpr std::size_t kMostControlsInFull = 8;

bool is_too_large(const partition::Region& region) { return region.nodes.size() > kMostNodesShown; }

class Charter {
 public:
  Charter(const plan::Plan& plan, Level level)
      : plan_(plan),
        graph_(*plan.graph),
        scene_(plan),
        emphasis_(level == Level::Overview ? find_emphasis(scene_) : Emphasis()),
        level_(level),
        shows_nodes_(level == Level::Nodes),
        sources_(graph_.values.size(), kNoBox),
        node_boxes_(graph_.node_count, kNoBox) {
    for_each_control(plan.partition.main, [&](const Control&) { ++control_count_; });
    for (const plan::Transfer& transfer : plan.transfers) {
      transfer_readers_.insert(transfer.readers.begin(), transfer.readers.end());
    }
  }

  Diagram chart() && {
    const Boxes inputs = draw_inputs();
    const Ends ends = draw_flow(flow_of(plan_.partition, plan_.partition.main), kPage);
    outputs_ = add(port_box(plan_, "outputs", graph_.output_names, graph_.body.results), kPage);
    if (shows_nodes_ || ends.tails.empty()) {
      read(graph_.body.results, outputs_);
    } else {
      link(inputs, ends.heads, {.is_straight = ends.heads.size() == 1});
      link(ends.tails, {outputs_}, {.is_straight = ends.tails.size() == 1});
    }
    mark_transfers();
    diagram_.legend = legend(plan_, diagram_, !emphasis_.opened.empty());
    if (shows_nodes_ && std::ranges::any_of(plan_.partition.regions, is_too_large)) {
      diagram_.omissions.push_back(
          fmt::format("regions of more than {} nodes are drawn as one box; an .html page shows their nodes",
                      kMostNodesShown));
    }
    return std::move(diagram_);
  }

 private:
  BoxId add(Box box, FrameId frame) {
    box.frame = frame;
    return diagram_.add(std::move(box));
  }

  FrameId add(Frame frame, FrameId parent) {
    frame.parent = parent;
    return diagram_.add(std::move(frame));
  }

  void link(const Boxes& tails, const Boxes& heads, const Arrow& arrow = {}) {
    for (const BoxId tail : tails) {
      for (const BoxId head : heads) diagram_.arrows[{tail, head}] = arrow;
    }
  }

  /// Between nodes one arrow into a block is enough, and unseen ones keep the rest of it below.
  void enter(const Boxes& tails, const Boxes& heads, const Arrow& arrow) {
    link(tails, shows_nodes_ ? Boxes{heads.front()} : heads, arrow);
    for (const BoxId head : heads)
      diagram_.arrows.try_emplace({tails.front(), head}, Arrow{Arrow::Kind::Spine});
  }

  void define(std::span<const ValueId> values, BoxId box) {
    for (const ValueId value : values) {
      if (value != graph::kNoValue) sources_[value] = box;
    }
  }

  Boxes sources_of(std::span<const ValueId> values) const {
    Boxes boxes;
    for (const ValueId value : values) {
      if (value != graph::kNoValue && sources_[value] != kNoBox) boxes.push_back(sources_[value]);
    }
    return boxes;
  }

  void read(std::span<const ValueId> values, BoxId reader) {
    for (const BoxId source : sources_of(values)) diagram_.arrows.try_emplace({source, reader});
  }

  /// The box stands for the node and all that is inside it.
  void absorb(const graph::Node& node, BoxId box) {
    node_boxes_[node.id] = box;
    define(node.outputs, box);
    for (const graph::Block& block : node.blocks) {
      define(block.parameters, box);
      for (const graph::Node& inner : block.nodes) absorb(inner, box);
    }
  }

  Boxes draw_inputs() {
    const std::span<const ValueId> inputs = graph_.body.parameters;
    const std::size_t per_box = shows_nodes_ ? 1 : inputs.size();
    Boxes boxes;
    for (std::size_t first = 0; first < inputs.size(); first += per_box) {
      const std::span<const ValueId> values = inputs.subspan(first, per_box);
      std::vector<std::string> names;
      for (const ValueId value : values) names.push_back(graph_.values[value].name);
      const std::string id = shows_nodes_ ? "input " + std::to_string(first) : "inputs";
      boxes.push_back(add(port_box(plan_, id, names, values), kPage));
      define(values, boxes.back());
    }
    return boxes;
  }

  Ends draw_as_one(RegionId id, Box look, FrameId frame) {
    const partition::Region& region = plan_.partition.regions[id];
    const BoxId box = add(std::move(look), frame);
    if (shows_nodes_) read(region.inputs, box);
    for (const graph::Node* node : region.nodes) absorb(*node, box);
    return {{box}, {box}};
  }

  Ends draw_region(RegionId id, FrameId parent) {
    const partition::Region& region = plan_.partition.regions[id];
    if (const std::optional<Ends> ends = chart_modules(scene_, emphasis_, id, level_, parent, diagram_)) {
      for (const graph::Node* node : region.nodes) absorb(*node, ends->heads.front());
      define(region.outputs, ends->tails.back());
      return *ends;
    }
    if (!shows_nodes_ || region.nodes.empty() || is_too_large(region)) {
      return draw_as_one(id, region_box(scene_, id), parent);
    }
    const FrameId frame = add(region_frame(scene_, id, region.name), parent);
    const auto is_inside = [&](BoxId box) { return diagram_.boxes[box].frame == frame; };
    Ends ends;
    for (const graph::Node* node : region.nodes) {
      const std::vector<ValueId> reads = graph::reads_of(*node);
      const BoxId box = add(node_box(plan_, *node), frame);
      if (std::ranges::none_of(sources_of(reads), is_inside)) ends.heads.push_back(box);
      ends.tails = {box};
      read(reads, box);
      absorb(*node, box);
    }
    return ends;
  }

  bool is_init(const Unit& unit) const {
    return unit.control == nullptr && plan_.partition.regions[unit.regions[0]].kind == partition::Kind::Init;
  }

  Ends draw_flow(const Flow& flow, FrameId frame) {
    std::vector<Ends> drawn;
    std::vector<bool> is_awaited(flow.units.size());
    Ends ends;
    for (const Unit& unit : flow.units) {
      drawn.push_back(unit.control != nullptr ? draw_control(unit, frame)
                                              : draw_region(unit.regions[0], frame));
      const Boxes& heads = drawn.back().heads;
      // A call starts beside `init`, not in it.
      const bool starts =
          std::ranges::all_of(unit.after, [&](std::size_t earlier) { return is_init(flow.units[earlier]); });
      if (starts && !is_init(unit)) ends.heads.insert(ends.heads.end(), heads.begin(), heads.end());
      for (const std::size_t earlier : unit.after) {
        is_awaited[earlier] = true;
        if (!shows_nodes_) link(drawn[earlier].tails, heads, {.is_straight = unit.after.size() == 1});
      }
    }
    for (std::size_t unit = 0; unit < drawn.size(); ++unit) {
      if (!is_awaited[unit])
        ends.tails.insert(ends.tails.end(), drawn[unit].tails.begin(), drawn[unit].tails.end());
    }
    return ends;
  }

  /// Between nodes, its tails are whatever makes `results`.
  Ends draw_block(const Scope& scope, const Flow& flow, std::span<const ValueId> results, FrameId frame) {
    const RegionId first = std::get<RegionId>(scope.steps.front());
    const bool is_one_region = flow.units.size() == 1 && flow.units[0].control == nullptr;
    Ends ends = draw_flow(flow, is_one_region ? frame : add(region_frame(scene_, first, scope.name), frame));
    if (!shows_nodes_) return ends;
    if (is_one_region && plan_.partition.regions[first].nodes.empty()) {
      read(results, ends.heads[0]);
    } else if (Boxes makers = sources_of(results); !makers.empty()) {
      ends.tails = std::move(makers);
    }
    return ends;
  }

  Ends draw_block(const Scope& scope, FrameId frame) {
    if (level_ == Level::Overview && scene_.is_dead[scope.block->id]) {
      const BoxId box = add(region_box(scene_, std::get<RegionId>(scope.steps.front())), frame);
      for (const graph::Node& node : scope.block->nodes) absorb(node, box);
      return {{box}, {box}};
    }
    return draw_block(scope, flow_of(plan_.partition, scope), scope.block->results, frame);
  }

  /// The regions of a condition, and the fork that ends it. The fork is the one tail.
  Ends draw_condition(const Control& control, std::span<const RegionId> regions,
                      std::span<const ValueId> predicate, FrameId frame) {
    Ends ends;
    for (const RegionId id : regions) {
      if (shows_nodes_ && plan_.partition.regions[id].nodes.empty()) continue;
      const bool is_fork = !shows_nodes_ && id == regions.back();
      const Ends part =
          is_fork ? draw_as_one(id, condition_box(scene_, control, id), frame) : draw_region(id, frame);
      if (!shows_nodes_) link(ends.tails, part.heads);
      ends = {ends.heads.empty() ? part.heads : ends.heads, part.tails};
    }
    if (shows_nodes_ || regions.empty()) {
      ends.tails = {add(fork_box(scene_, control), frame)};
      if (shows_nodes_) read(predicate, ends.tails[0]);
      if (ends.heads.empty()) ends.heads = ends.tails;
    }
    node_boxes_[control.node->id] = ends.tails[0];
    return ends;
  }

  bool fits_a_card(const Unit& unit, FrameId frame) const {
    const auto is_one_region = [&](const Scope& scope) {
      return scope.steps.size() == 1 && !emphasis_.opened.contains(std::get<RegionId>(scope.steps.front()));
    };
    if (shows_nodes_ || frame == kPage || control_count_ <= kMostControlsInFull || unit.regions.size() != 1 ||
        !std::ranges::all_of(unit.control->scopes, is_one_region)) {
      return false;
    }
    bool has_transfer = transfer_readers_.contains(unit.control->node);
    for (const graph::Block& block : unit.control->node->blocks) {
      graph::for_each_node(
          block, [&](const graph::Node& node) { has_transfer |= transfer_readers_.contains(&node); });
    }
    return !has_transfer;
  }

  Ends draw_control(const Unit& unit, FrameId parent) {
    const Control& control = *unit.control;
    const bool is_card = fits_a_card(unit, parent);
    if (is_card || (emphasis_.minor.contains(control.node->id) && unit.regions.size() == 1)) {
      const RegionId condition = unit.regions[0];
      Ends ends =
          draw_as_one(condition, (is_card ? if_card : folded_if_box)(scene_, control, condition), parent);
      absorb(*control.node, ends.heads[0]);
      return ends;
    }
    const FrameId frame = add(control_frame(scene_, control), parent);
    Ends ends =
        control.node->control == graph::Control::If ? draw_if(unit, frame) : draw_loop(control, frame);
    define(control.node->outputs, ends.tails[0]);
    return ends;
  }

  Ends draw_if(const Unit& unit, FrameId frame) {
    const Control& control = *unit.control;
    const Ends condition = draw_condition(control, unit.regions, control.node->inputs, frame);
    const Ends taken = draw_block(control.scopes[0], frame);
    Boxes middle;
    if (!shows_nodes_)
      middle = {add({.id = safe_id(control.name) + " middle", .style = "shape=point, style=invis"}, frame)};
    const Ends other = draw_block(control.scopes[1], frame);
    const Boxes end{add(junction_box(control, "end"), frame)};
    link(condition.tails, middle, {.kind = Arrow::Kind::Spine, .is_straight = true});
    link(middle, end, {.kind = Arrow::Kind::Spine, .is_straight = true});
    link(taken.tails, end);
    link(other.tails, end);
    enter(condition.tails, taken.heads, {Arrow::Kind::True, "true"});
    enter(condition.tails, other.heads, {Arrow::Kind::False, "false"});
    return {condition.heads, end};
  }

  Ends draw_loop(const Control& control, FrameId frame) {
    const Boxes start{add(junction_box(control, "start"), frame)};
    if (shows_nodes_) read(control.node->inputs, start[0]);
    for (const graph::Block& block : control.node->blocks) define(block.parameters, start[0]);
    const Boxes fork = control.node->control == graph::Control::While ? draw_while(control, start, frame)
                                                                      : draw_do_while(control, start, frame);
    const Boxes end{add(junction_box(control, "end"), frame)};
    link(fork, end, {.kind = Arrow::Kind::False, .text = "false", .is_straight = true});
    return {start, end};
  }

  Boxes draw_while(const Control& control, const Boxes& start, FrameId frame) {
    const Scope& test = control.scopes[0];
    std::vector<RegionId> regions;
    for (const partition::Step& step : test.steps) {
      if (const auto* id = std::get_if<RegionId>(&step)) regions.push_back(*id);
    }
    Boxes before = start;
    if (regions.size() < test.steps.size()) {  // The condition has control nodes of its own.
      const Ends ends = draw_block(test, frame);
      enter(start, ends.heads, {});
      before = ends.tails;
      regions.clear();
    }
    const Ends condition = draw_condition(control, regions, test.block->results, frame);
    enter(before, condition.heads, {.is_straight = before == start});
    Ends body = draw_block(control.scopes[1], frame);
    if (body.tails.size() > 1) {
      const Boxes next{add(junction_box(control, "next"), frame)};
      link(std::exchange(body.tails, next), next);
    }
    enter(condition.tails, body.heads, {Arrow::Kind::True, "true"});
    link(body.tails, start, {Arrow::Kind::Repeat});
    return condition.tails;
  }

  Boxes draw_do_while(const Control& control, const Boxes& start, FrameId frame) {
    const Scope& scope = control.scopes[0];
    const Flow flow = flow_of(plan_.partition, scope);
    const std::span<const ValueId> results = scope.block->results;
    const std::size_t predicates = control.node->control == graph::Control::Loop ? 1 : 0;
    const Ends body = draw_block(scope, flow, results.subspan(predicates), frame);
    const Ends condition = draw_condition(control, flow.condition, results.first(predicates), frame);
    enter(start, body.heads, {.is_straight = body.heads.size() == 1});
    link(body.tails, shows_nodes_ ? condition.tails : condition.heads,
         {.is_straight = body.tails.size() == 1});
    link(condition.tails, start, {Arrow::Kind::Repeat, "true"});
    return condition.tails;
  }

  /// An arrow of its own for each transfer would bury the flow. So between regions, where no arrow comes from
  /// the value's source, one that leads to the reader bears it.
  void mark_transfers() {
    Boxes predecessors(diagram_.boxes.size(), kNoBox);
    for (const auto& [ends, arrow] : diagram_.arrows) {
      if (ends.first < ends.second) predecessors[ends.second] = ends.first;
    }
    // A value that never leaves its box is written inside it.
    std::map<std::pair<BoxId, BoxId>, std::vector<ValueId>> copied;
    for (const plan::Transfer& transfer : plan_.transfers) {
      const BoxId source = sources_[transfer.value];
      for (const BoxId reader : reader_boxes(transfer)) {
        const bool is_direct = shows_nodes_ || reader == source || diagram_.arrows.contains({source, reader});
        const BoxId from = is_direct || predecessors[reader] == kNoBox ? source : predecessors[reader];
        std::vector<ValueId>& values = copied[{from, reader}];
        if (values.empty() || values.back() != transfer.value) values.push_back(transfer.value);
      }
    }
    for (const auto& [ends, values] : copied) {
      const std::vector<Markup> lines = describe_transfers(plan_, values);
      if (ends.first != ends.second) {
        diagram_.arrows[ends].transfers = lines;
      } else {
        for (const Markup& line : lines)
          diagram_.boxes[ends.first].rows += "<tr>" + transfer_cell(line) + "</tr>";
      }
    }
  }

  std::set<BoxId> reader_boxes(const plan::Transfer& transfer) const {
    std::set<BoxId> boxes;
    for (const graph::Node* node : transfer.readers)
      boxes.insert(node != nullptr ? node_boxes_[node->id] : outputs_);
    return boxes;
  }

  const plan::Plan& plan_;
  const graph::Graph& graph_;
  Scene scene_;
  Emphasis emphasis_;
  Level level_;
  bool shows_nodes_;
  Diagram diagram_;
  /// The box that each value comes from, and the one that shows each node, by their ids.
  Boxes sources_;
  Boxes node_boxes_;
  BoxId outputs_ = kNoBox;
  std::size_t control_count_ = 0;
  std::set<const graph::Node*> transfer_readers_;
};

}  // namespace

Diagram chart(const plan::Plan& plan, Level level) { return Charter(plan, level).chart(); }

}  // namespace cleave::draw
