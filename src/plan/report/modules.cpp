#include "plan/report/modules.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

namespace cleave::plan {
namespace {

constexpr int kDeepestModule = 24;
constexpr std::string_view kDigits = "0123456789";

/// This is a node, with the part of its name that the modules around it do not account for.
struct Member {
  const graph::Node* node = nullptr;
  std::string_view rest;
};

/// This is one step of a path with the separators before it, such as "/ups.0".
struct PathStep {
  std::string_view text;
  /// If it ends in a number that can count repeats, these are the text before that number, and the number.
  std::string_view stem = text;
  std::optional<std::uint64_t> number;
};

class ModuleFinder {
 public:
  ModuleFinder(graph::Dialect dialect, Repeats repeats)
      : separators_(dialect == graph::Dialect::Aten ? "/." : "/"), repeats_(repeats) {}

  /// `path` is the pattern for the part of the members' names that is used up.
  Module build(std::string name, const std::string& path, const std::vector<Member>& members,
               int depth) const {
    Module module = start(std::move(name), path, members);
    std::vector<std::vector<Member>> families;
    std::map<std::pair<std::string_view, bool>, std::size_t> indices;
    for (const Member& member : members) {
      const std::optional<PathStep> step = depth < kDeepestModule ? first_step(member.rest) : std::nullopt;
      if (!step) {
        module.own.push_back(member.node);
        continue;
      }
      const auto [index, is_new] =
          indices.try_emplace({step->stem, step->number.has_value()}, families.size());
      if (is_new) families.emplace_back();
      families[index->second].push_back(member);
    }
    for (std::vector<Member>& family : families) {
      std::vector<Member> stray = take_stray(family);
      module.children.push_back(build_child(path, std::move(family), depth));
      if (!stray.empty()) module.children.push_back(build_child(path, std::move(stray), depth));
    }
    const bool only_wraps =
        module.own.empty() && module.children.size() == 1 && module.children[0].repeats == 1;
    if (depth == 0 || !only_wraps) return module;
    Module inner = std::move(module.children[0]);
    inner.name = module.name + separators_.back() + inner.name;
    return inner;
  }

 private:
  /// PyTorch's "a.b" covers "a.b/relu" and "a.b.c/relu", which no pattern with a star does alone.
  static Module start(std::string name, const std::string& path, const std::vector<Member>& members) {
    const bool is_dotted =
        std::ranges::any_of(members, [](const Member& each) { return each.rest.starts_with('.'); });
    Module module{std::move(name), is_dotted ? path : path + "/*"};
    for (const Member& member : members) module.nodes.push_back(member.node);
    return module;
  }

  std::optional<PathStep> first_step(std::string_view rest) const {
    const std::size_t last = rest.rfind('/');
    const std::size_t first = rest.find_first_not_of(separators_);
    if (last == std::string_view::npos || first >= last) return std::nullopt;
    std::size_t end = rest.find_first_of(separators_, first);
    if (rest[end] == '.') {
      const std::size_t after = rest.find_first_not_of(kDigits, end + 1);
      if (after > end + 1 && separators_.find(rest[after]) != std::string_view::npos) end = after;
    }
    PathStep step{rest.substr(0, end)};
    // No pattern could spell these characters.
    if (step.text.find_first_of("*{") != std::string_view::npos) return std::nullopt;
    const std::size_t digits = step.text.find_last_not_of(kDigits) + 1;
    std::uint64_t number = 0;
    if ((digits == first || rest[digits - 1] == '.' || rest[digits - 1] == '_') &&
        std::from_chars(rest.data() + digits, rest.data() + end, number).ec == std::errc())
      step = {step.text, step.text.substr(0, digits), number};
    return step;
  }

  std::string name_in(std::string_view step) const {
    return std::string(step.substr(step.find_first_not_of(separators_)));
  }

  /// Some exporters number a model's final norm as one more layer. This takes the last member out of the
  /// family if the others have a module in common, and it has only modules of its own.
  std::vector<Member> take_stray(std::vector<Member>& family) const {
    std::map<std::uint64_t, std::set<std::string_view>> contents;
    for (const Member& member : family) {
      const PathStep step = first_step(member.rest).value();
      const std::optional<PathStep> inner = first_step(member.rest.substr(step.text.size()));
      contents[step.number.value_or(0)].insert(inner ? inner->stem : "");
    }
    const auto last = contents.extract(std::prev(contents.end()));
    if (contents.size() < 2 || last.mapped().contains("")) return {};
    const auto count_holders = [&](std::string_view inner) {
      return std::ranges::count_if(contents, [&](const auto& layer) { return layer.second.contains(inner); });
    };
    const auto is_common = [&](std::string_view inner) {
      return count_holders(inner) == std::ssize(contents);
    };
    if (std::ranges::any_of(last.mapped(), count_holders) ||
        std::ranges::none_of(contents.begin()->second, is_common))
      return {};
    const auto tail = std::ranges::stable_partition(
        family, [&](const Member& member) { return first_step(member.rest).value().number != last.key(); });
    std::vector<Member> stray(tail.begin(), tail.end());
    family.erase(tail.begin(), tail.end());
    return stray;
  }

  /// The members' first steps have one stem.
  Module build_child(const std::string& path, std::vector<Member> family, int depth) const {
    std::map<std::pair<std::uint64_t, std::string_view>, std::vector<Member>> layers;
    const PathStep first = first_step(family[0].rest).value();
    for (Member& member : family) {
      const PathStep step = first_step(member.rest).value();
      member.rest.remove_prefix(step.text.size());
      layers[{step.number.value_or(0), step.text}].push_back(member);
    }
    const auto build_step = [&](std::string_view step, const std::vector<Member>& members) {
      return build(name_in(step), path + std::string(step), members, depth + 1);
    };
    if (layers.size() == 1) return build_step(first.text, family);
    const std::string step =
        fmt::format("{}{{{}..{}}}", first.stem, layers.begin()->first.first, layers.rbegin()->first.first);
    Module module =
        repeats_ == Repeats::Merged ? build_step(step, family) : start(name_in(step), path + step, family);
    module.repeats = layers.size();
    if (repeats_ == Repeats::Merged) return module;
    for (const auto& [key, members] : layers) module.children.push_back(build_step(key.second, members));
    return module;
  }

  std::string_view separators_;
  Repeats repeats_;
};

}  // namespace

Module find_modules(const std::vector<const graph::Node*>& nodes, graph::Dialect dialect, Repeats repeats) {
  std::vector<Member> members;
  members.reserve(nodes.size());
  for (const graph::Node* node : nodes) members.push_back({node, node->name});
  return ModuleFinder(dialect, repeats).build("", "", members, 0);
}

}  // namespace cleave::plan
