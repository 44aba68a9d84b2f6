#include "plan/rules.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace cleave::plan {

Decision decide(const Choice& choice, std::string reason, Resolver& resolver) {
  Resolved resolved = resolver.resolve(choice);
  std::string warning;
  if (!resolved.absent.empty()) {
    reason += fmt::format(" (no {})", resolved.absent);
    warning = fmt::format("falling back to {}, since {} has no {}", resolved.device, resolver.machine_name(),
                          resolved.absent);
  }
  if (!resolved.warning.empty()) warning += (warning.empty() ? "" : ". ") + resolved.warning;
  return {std::move(resolved.device), std::move(reason), choice.origin, std::move(warning),
          std::move(resolved.missing)};
}

const Decision* Rules::Match::winner(std::string_view name) const {
  if (rival != nullptr) {
    reject(
        "{} says {} and {} says {}. Both match '{}' with as many literal characters: make one more specific",
        best->origin, best->device, rival->origin, rival->device, name);
  }
  return best;
}

Rules::Rules(std::string_view section, std::span<const Rule> rules, Addresses addresses, Resolver& resolver)
    : addresses_(addresses) {
  for (const Rule& rule : rules) {
    entries_.push_back({&rule, Pattern(rule.pattern),
                        decide(rule.choice, fmt::format("{} '{}'", section, rule.pattern), resolver)});
    entries_.back().decision.pattern = rule.pattern;
  }
}

Rules::Match Rules::match(std::string_view name, std::string_view alias) {
  Match found;
  std::size_t most_literals = 0;
  for (Entry& entry : entries_) {
    if (!addresses_(entry.pattern, name) && (alias.empty() || !addresses_(entry.pattern, alias))) continue;
    entry.used = true;
    const std::size_t literals = entry.pattern.literal_count();
    if (found.best == nullptr || literals > most_literals) {
      found = {.best = &entry.decision};
      most_literals = literals;
    } else if (literals == most_literals && entry.decision.device != found.best->device) {
      found.rival = &entry.decision;
    }
  }
  return found;
}

const Rule* Rules::first_unused() const {
  const auto unused = std::ranges::find(entries_, false, &Entry::used);
  return unused == entries_.end() ? nullptr : unused->rule;
}

}  // namespace cleave::plan
