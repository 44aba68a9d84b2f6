#include "ir/interpret.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/reference/evaluate.h"
#include "support/error.h"

namespace cleave::ir {
namespace {

using Tensors = std::vector<Tensor>;
using Lifetimes = std::unordered_map<const Instruction*, std::vector<ValueId>>;

/// Notes the values that no instruction needs after each one. Returns what the block reads from outside.
std::unordered_set<ValueId> find_last_reads(const Block& block, Lifetimes& last_reads) {
  std::unordered_set<ValueId> local(block.parameters.begin(), block.parameters.end());
  for (const Instruction& each : block.instructions) local.insert(each.results.begin(), each.results.end());
  std::unordered_set<ValueId> live(block.results.begin(), block.results.end());
  for (std::size_t i = block.instructions.size(); i-- > 0;) {
    const Instruction* each = &block.instructions[i];
    const auto touch = [&](const auto& values) {
      for (const ValueId value : values) {
        if (live.insert(value).second && local.contains(value)) last_reads[each].push_back(value);
      }
    };
    touch(each->results);
    touch(each->operands);
    for (const Block& inner : each->blocks) touch(find_last_reads(inner, last_reads));
  }
  std::erase_if(live, [&](ValueId value) { return local.contains(value); });
  return live;
}

class Interpreter {
 public:
  Interpreter(const Function& function, const InterpretOptions& options)
      : function_(function),
        options_(options),
        values_(function.values.size()),
        symbols_(function.symbol_count) {
    find_last_reads(function.body, last_reads_);
  }

  Tensors call(std::span<const Tensor> inputs) {
    const std::vector<ValueId>& parameters = function_.body.parameters;
    if (inputs.size() != parameters.size())
      bug("{} inputs for {} parameters", inputs.size(), parameters.size());
    std::vector<Symbol> open;
    for (const ValueId parameter : parameters) {
      for (const Dim& size : function_.type(parameter).shape) {
        if (const auto symbol = size.symbol()) open.push_back(*symbol);
      }
    }
    assign(parameters, inputs, open);
    for (const Condition& guard : function_.guards) {
      if (!guard.holds(symbols_)) bug("the inputs break the guard {}", to_string(guard));
    }
    Tensors outputs = run(function_.body);
    for (Tensor& output : outputs) output = output.clone();
    return outputs;
  }

 private:
  Tensors read(const std::vector<ValueId>& values) const {
    Tensors tensors;
    tensors.reserve(values.size());
    for (const ValueId value : values) tensors.push_back(values_[value]);
    return tensors;
  }

  /// Sizes that are one of the `open` symbols are taken from the tensors. All others must agree with them.
  void assign(const std::vector<ValueId>& values, std::span<const Tensor> tensors,
              const std::vector<Symbol>& open) {
    if (tensors.size() != values.size()) bug("{} tensors for {} values", tensors.size(), values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Type& type = function_.type(values[i]);
      for (int axis = 0; axis < std::min(type.rank(), tensors[i].rank()); ++axis) {
        const auto symbol = type.shape[axis].symbol();
        if (symbol && std::ranges::count(open, *symbol) > 0) symbols_[symbol->id] = tensors[i].shape()[axis];
      }
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Type& type = function_.type(values[i]);
      const Extents extents = cleave::evaluate(type.shape, symbols_);
      if (tensors[i].dtype() != type.dtype || tensors[i].shape() != extents) {
        bug("%{} is {}{}, but was given {}", values[i], name_of(type.dtype), to_string(extents),
            describe(tensors[i]));
      }
      values_[values[i]] = tensors[i];
    }
  }

  Tensors run(const Block& block) {
    for (const Instruction& instruction : block.instructions) {
      assign(instruction.results, execute(instruction, read(instruction.operands)), instruction.symbols);
      if (const auto dead = last_reads_.find(&instruction); dead != last_reads_.end()) {
        for (const ValueId value : dead->second) values_[value] = {};
      }
    }
    return read(block.results);
  }

  std::string_view place_of(const Instruction& instruction) const {
    const bool named = instruction.origin >= 0 && instruction.origin < std::ssize(function_.origins);
    return named ? std::string_view(function_.origins[instruction.origin]) : "the model";
  }

  Tensors execute(const Instruction& instruction, const Tensors& operands) {
    if (instruction.is<If>()) return run(instruction.blocks[operands[0].integer_at(0) != 0 ? 0 : 1]);
    if (instruction.is<Loop>()) return iterate(instruction, operands);
    if (instruction.is<Attention>()) return {attend(instruction, operands)};
    return located(place_of(instruction), [&] { return compute(instruction, operands); });
  }

  Tensor attend(const Instruction& instruction, const Tensors& operands) {
    const Attention& attention = *instruction.as<Attention>();
    const Block& weighing = instruction.blocks[0];
    const auto multiply = [&](const Contract& op, const Tensors& factors, ValueId result) {
      return reference::evaluate(op, factors, function_.type(result), symbols_);
    };
    const ValueId products = weighing.parameters[0];
    values_[products] = multiply(attention.with_keys, {operands[0], operands[1]}, products);
    return multiply(attention.with_values, {run(weighing)[0], operands[2]}, instruction.results[0]);
  }

  Tensors compute(const Instruction& instruction, const Tensors& operands) {
    if (const auto* call = instruction.as<Call>()) return call->routine->run(operands);
    if (const auto* check = instruction.as<Check>()) {
      if (check->condition.holds(symbols_)) return {};
      const std::string message = check->message.render(symbols_);
      if (check->blames_inputs) throw InvalidSizes{fmt::format("{}: {}", place_of(instruction), message)};
      fail_run("{}", message);
    }
    if (const auto* count = instruction.as<Count>()) {
      if (!options_.counters.empty()) ++options_.counters[count->counter];
    } else if (instruction.is<Bind>()) {
      for (std::int64_t i = 0; i < operands[0].size(); ++i) {
        symbols_[instruction.symbols[i].id] = operands[0].integer_at(i);
      }
    } else {
      return {
          reference::evaluate(instruction.op, operands, function_.type(instruction.results[0]), symbols_)};
    }
    return {};
  }

  Tensors iterate(const Instruction& instruction, const Tensors& operands) {
    const Loop& loop = *instruction.as<Loop>();
    const Block& body = instruction.blocks[0];
    const std::ptrdiff_t carried = std::ssize(body.parameters);
    const std::int64_t trips = loop.trips ? loop.trips->evaluate(symbols_) : INT64_MAX;
    for (const Symbol symbol : instruction.symbols) symbols_[symbol.id] = 0;

    Tensors latest = operands;
    std::vector<Tensors> stacks(instruction.results.size() - carried);
    for (std::int64_t& i = symbols_[loop.iteration.id]; i < trips && latest[0].integer_at(0) != 0; ++i) {
      if (options_.poll) options_.poll();
      assign(body.parameters, std::span(latest).subspan(1, carried), instruction.symbols);
      latest = run(body);
      for (std::size_t k = 0; k < stacks.size(); ++k) stacks[k].push_back(latest[1 + carried + k]);
    }

    Tensors results(latest.begin() + 1, latest.begin() + 1 + carried);
    for (const Tensors& elements : stacks) {
      const Type& type = function_.type(instruction.results[results.size()]);
      results.push_back(elements.empty()
                            ? Tensor(type.dtype, cleave::evaluate(type.shape, symbols_))
                            : located(place_of(instruction), [&] { return reference::stack(elements); }));
    }
    return results;
  }

  const Function& function_;
  const InterpretOptions& options_;
  Tensors values_;
  std::vector<std::int64_t> symbols_;
  Lifetimes last_reads_;
};

}  // namespace

std::vector<Tensor> interpret(const Function& function, std::span<const Tensor> inputs,
                              const InterpretOptions& options) {
  try {
    return Interpreter(function, options).call(inputs);
  } catch (const InvalidSizes& invalid) {
    reject("{}", invalid.message);
  } catch (const Error& error) {
    // A size that overflows is a mistake in the model while it is compiled, but by now it comes from the
    // data.
    if (error.kind() == ErrorKind::Invalid) fail_run("{}", error.what());
    throw;
  }
}

}  // namespace cleave::ir
