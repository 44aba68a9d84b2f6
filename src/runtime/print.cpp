#include "runtime/print.h"

#include <fmt/core.h>

#include <utility>

#include "support/match.h"
#include "support/text.h"

namespace cleave::runtime {
namespace {

std::string spell_slot(Slot slot) { return fmt::format("%{}", slot); }
std::string spell_slots(const std::vector<Slot>& slots) { return join(slots, ", ", spell_slot); }
std::string spell_device(DeviceId id) { return id == kHost ? "" : fmt::format(" on device {}", id); }

std::string spell_numbers(const std::vector<int>& numbers) {
  return join(numbers, ", ", [](int number) { return std::to_string(number); });
}

/// Spells Dims or Symbols.
std::string spell_sizes(const auto& sizes) {
  return join(sizes, ", ", [](const Dim& size) { return to_string(size); });
}

/// Gives nothing if there is no `text`.
std::string clause(std::string_view lead, const std::string& text) {
  return text.empty() ? "" : std::string(lead) + text;
}

class ProgramPrinter {
 public:
  explicit ProgramPrinter(const Program& program) : program_(program) {}

  std::string print_all() && {
    for (const Slot slot : program_.parameters) line("parameter " + declare(slot));
    for (Slot slot = 0; slot < std::ssize(program_.slots); ++slot) {
      const SlotInfo& info = program_.slots[slot];
      if (info.constant) line("constant " + declare(slot));
      if (info.offset) line(fmt::format("arena {} at {}", declare(slot), *info.offset));
    }
    for (const auto& [position, axis] : program_.parameter_axes)
      line(fmt::format("parameter {} has axis {} outermost", position, axis));
    for (const auto& [position, axis] : program_.result_axes)
      line(fmt::format("result {} has axis {} outermost", position, axis));
    print(program_.body);
    return std::move(text_);
  }

  std::string print_one(const Step& step) && {
    print(step, "");
    return std::move(text_);
  }

 private:
  void line(const std::string& text) { text_ += std::string(2 * depth_, ' ') + text + '\n'; }

  std::string declare(Slot slot) const {
    const SlotInfo& info = program_.slots[slot];
    return fmt::format("%{}: {} '{}'", slot, to_string(TensorType{info.dtype, info.shape}), info.name);
  }

  std::string declare(const std::vector<Slot>& slots) const {
    return join(slots, ", ", [&](Slot slot) { return declare(slot); });
  }

  std::string spell(const CallSite& site) const {
    return fmt::format("({}){}{}", spell_slots(site.inputs), clause(" into ", declare(site.outputs)),
                       clause(", setting ", spell_sizes(site.symbols)));
  }

  /// Spells the step without its blocks.
  std::string spell(const Step& step) const {
    return match(
        step.action,
        [&](const Allocate& allocate) {
          return "allocate " + declare(allocate.slot) + spell_device(allocate.device);
        },
        [&](const ReuseOrCopy& reuse) {
          const std::string action = reuse.kept_bytes
                                         ? fmt::format("append to {} bytes of", to_string(*reuse.kept_bytes))
                                         : "reuse or copy";
          return fmt::format("{} %{} as {}{}", action, reuse.from, declare(reuse.to),
                             spell_device(reuse.device));
        },
        [](const Launch& launch) {
          return fmt::format("launch kernel {}({}{}) into {}{}{}", launch.kernel, spell_slots(launch.inputs),
                             clause("; ", spell_sizes(launch.arguments)), spell_slots(launch.outputs),
                             spell_device(launch.device),
                             launch.gate ? " if " + spell_slot(*launch.gate) : "");
        },
        [](const Bind& bind) {
          return fmt::format("bind {} from %{}", spell_sizes(bind.symbols), bind.slot);
        },
        [&](const Check& check) {
          return fmt::format("check {}, or fail with \"{}\"", to_string(check.condition),
                             program_.faults[check.fault].text);
        },
        [](const Count& count) {
          return fmt::format("count {}{}", count.counter,
                             count.times ? " by " + spell_slot(*count.times) : "");
        },
        [&](const Call& call) { return "call " + call.routine->name + spell(call.site); },
        [&](const CustomOp& op) {
          return fmt::format("custom op of {} {}{}", op.site.origin, spell(op.site), spell_device(op.device));
        },
        [&](const Branch& branch) {
          return "branch on " + spell_slot(branch.predicate) + clause(" into ", declare(branch.results));
        },
        [&](const Loop& loop) {
          return fmt::format("loop over {}{}{}{}{}", to_string(Dim(loop.iteration)),
                             loop.trips ? " below " + to_string(*loop.trips) : "",
                             loop.first_predicate ? " if " + spell_slot(*loop.first_predicate) : "",
                             clause(" from ", spell_slots(loop.initial)),
                             clause(" into ", declare(loop.results)));
        },
        [](const Native& native) {
          return fmt::format("native {}({}{}){}{}{}", native.function, spell_slots(native.inputs),
                             clause("; ", spell_sizes(native.read_symbols)),
                             clause(" into ", spell_slots(native.outputs)),
                             clause(", setting ", spell_sizes(native.written_symbols)),
                             native.tasks != 1 ? fmt::format(", in {} tasks", to_string(native.tasks)) : "");
        });
  }

  void print(const std::vector<Assignment>& assignments) {
    for (const auto& [symbol, value] : assignments)
      line(fmt::format("set {} = {}", to_string(Dim(symbol)), to_string(value)));
  }

  void print(const Step& step, const std::string& label) {
    line(label + spell(step) + clause("; release ", spell_slots(step.releases)));
    ++depth_;
    if (const auto* branch = step.as<Branch>()) {
      print_inner("then", branch->on_true);
      print_inner("else", branch->on_false);
    } else if (const auto* loop = step.as<Loop>()) {
      print(loop->first_assignments);
      if (!loop->first_releases.empty()) line("release " + spell_slots(loop->first_releases));
      print_inner("body" + clause(" of ", declare(loop->parameters)), loop->body);
      for (const Stack& stack : loop->stacks)
        line(fmt::format("stack %{} in {}{}", stack.element, declare(stack.result),
                         spell_device(stack.device)));
      if (loop->next_predicate) line("repeat if " + spell_slot(*loop->next_predicate));
      if (loop->gate) line("queue ahead of " + spell_slot(loop->body.results.at(*loop->gate)));
    }
    --depth_;
  }

  void print_inner(const std::string& title, const Block& block) {
    line(title);
    ++depth_;
    print(block);
    --depth_;
  }

  void print(const Block& block) {
    for (int number = 0; const Step& step : block.steps) print(step, fmt::format("{}: ", number++));
    for (int number = 0; const Task& task : block.tasks) {
      line(fmt::format("task {}{}{}", number++, clause(" runs steps ", spell_numbers(task.steps)),
                       clause(", before tasks ", spell_numbers(task.successors))));
    }
    print(block.assignments);
    line("yield" + clause(" ", spell_slots(block.results)) +
         clause("; release ", spell_slots(block.releases)));
  }

  const Program& program_;
  std::string text_;
  std::size_t depth_ = 0;
};

}  // namespace

std::string to_string(const Program& program) { return ProgramPrinter(program).print_all(); }

std::string to_string(const Program& program, const Step& step) {
  return ProgramPrinter(program).print_one(step);
}

}  // namespace cleave::runtime
