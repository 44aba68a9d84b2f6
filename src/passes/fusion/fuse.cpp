#include "passes/fusion/fuse.h"

#include <algorithm>
#include <deque>
#include <map>
#include <ranges>

#include "passes/caches.h"
#include "passes/decodings.h"
#include "passes/fusion/blocks.h"
#include "passes/fusion/boxes.h"
#include "passes/fusion/expand.h"
#include "passes/fusion/routine_kernels.h"
#include "passes/uses.h"
#include "support/match.h"

namespace cleave::passes {
namespace {

using ir::Instruction;
using ir::ValueId;
using kernel::ExprId;

/// Bounds a kernel's compile time, and its arguments on a GPU.
constexpr int kMostExprs = 300;
/// Normalisation reads its input three times. Repeating cheap arithmetic that often beats a trip through
/// memory.
constexpr int kMostRepeats = 4;

/// A kernel in the making. Groups are made from the last to run to the first.
struct Group {
  Draft draft;
  ValueId root = 0;
  const ir::Block* block = nullptr;
  ir::DeviceId device = ir::kHost;
  /// This is larger for a group that runs earlier.
  int time = 0;
  /// If the kernel's product is a sum over blocks, this is the value that holds each block's own product.
  ValueId block_products = -1;
};

/// A kernel's need for one element of a value at each of its points.
struct Read {
  Group* group = nullptr;
  Position position;
  Fetch fetch = Fetch::Compute;
  ExprId expr = kernel::kNoExpr;
};

struct Readers {
  std::vector<Read> reads;
  /// The time of the first step that needs the value whole and in memory, or -1.
  int whole = -1;
};

/// A store rounds to its buffer's type by itself, so it takes a float32 as it was before a Narrow to that
/// type.
void round_in_stores(kernel::Kernel& kernel) {
  for (kernel::Store& store : kernel.stores) {
    const auto* narrow = kernel.exprs[store.value].as<kernel::Narrow>();
    if (narrow != nullptr && !store.combine && narrow->storage == kernel.buffers[store.buffer] &&
        kernel.exprs[narrow->operand].type == DType::F32)
      store.value = narrow->operand;
  }
}

/// Visits each instruction after all its readers, and settles their reads with its arithmetic or with Loads.
class Fuser {
 public:
  Fuser(const ir::Function& function, const Layouts& layouts, const GroupedValues& grouped)
      : function_(function),
        layouts_(layouts),
        grouped_(grouped),
        caches_(find_caches(function)),
        readers_(function.values.size()),
        is_broadcast_(function.values.size()),
        is_widened_byte_(function.values.size()),
        is_weight_(find_weights(function)),
        block_products_(find_block_products(function)),
        uses_(function.values.size()) {
    for (ValueId value = 0; value < std::ssize(function.values); ++value) storage_.push_back({value});
    survey(function.body);
  }

  std::vector<Storage> finish() && {
    visit(function_.body);
    for (const Group& group : std::views::reverse(groups_)) {
      FusedKernel& fused = storage_[group.root].kernels.emplace_back(group.draft.finish());
      fused.device = group.device;
      for (const ValueId value : fused.inputs) fused.kernel.buffers.push_back(function_.type(value).dtype);
      for (const ValueId value : fused.outputs) fused.kernel.buffers.push_back(function_.type(value).dtype);
      round_in_stores(fused.kernel);
    }
    return std::move(storage_);
  }

 private:
  const Shape& shape(ValueId value) const { return function_.type(value).shape; }
  Dim size(ValueId value) const { return product(shape(value)); }
  Dim offset(ValueId value, const Position& position) const {
    return offset_of(shape(value), layouts_[value], position);
  }

  void survey(const ir::Block& block) {
    for (const Instruction& instruction : block.instructions) {
      for (const ir::Block& inner : instruction.blocks) survey(inner);
      for (const ValueId operand : instruction.operands) ++uses_[operand];
      if (instruction.is<ir::View>())
        is_broadcast_[instruction.results[0]] = is_broadcast(function_, instruction);
      if (const auto* map = instruction.as<ir::Map>())
        is_widened_byte_[instruction.results[0]] = widens_byte(instruction, map->op);
      if (instruction.is<ir::Reshape>() || (instruction.is<ir::View>() && keeps_bytes(instruction))) {
        storage_[instruction.results[0]].owner = storage_[instruction.operands[0]].owner;
      }
      if (instruction.is<ir::View>()) shown_[instruction.results[0]] = memory_of(instruction.operands[0]);
    }
  }

  bool widens_byte(const Instruction& map, ir::ScalarOp op) const {
    const ValueId operand = map.operands[0];
    if (op == ir::ScalarOp::Cast)
      return ir::is_byte(function_.type(operand).dtype) && size_of(function_.type(map.results[0]).dtype) > 1;
    return (op == ir::ScalarOp::Sub || op == ir::ScalarOp::Mul) && is_widened_byte_[operand] &&
           is_broadcast_[map.operands[1]];
  }

  ValueId memory_of(ValueId value) const {
    return shown_.contains(value) ? shown_.at(value) : storage_[value].owner;
  }

  bool keeps_bytes(const Instruction& view) const {
    const ValueId result = view.results[0];
    Position position;
    for (const Dim& extent : shape(result)) {
      position.push_back(extent == 1 ? Dim(0)
                                     : Symbol{function_.symbol_count + static_cast<int>(position.size())});
    }
    return size(result) == size(view.operands[0]) &&
           offset(result, position) ==
               offset(view.operands[0], view_position(*view.as<ir::View>(), position));
  }

  void visit(const ir::Block& block) {
    need_whole(block.results);
    for (const Instruction& instruction : std::views::reverse(block.instructions)) {
      for (const ir::Block& inner : instruction.blocks) visit(inner);
      block_ = &block;
      visit(instruction);
      for (const ValueId result : instruction.results) load(result);
    }
    for (const ValueId parameter : block.parameters) load(parameter);
  }

  /// Reads that this leaves unsettled become Loads.
  void visit(const Instruction& instruction) {
    if (instruction.results.size() == 1 && grouped_.contains(instruction.results[0]))
      return visit_grouped(instruction);
    match(
        instruction.op, [&](const ir::Constant& constant) { visit_constant(instruction, constant.value); },
        [&](const ir::Dims& dims) { visit_dims(instruction, dims); },
        [&](const ir::Iota&) { visit_free(instruction, !is_loaded(instruction)); },
        [&](const ir::View&) {
          visit_free(instruction, !shrinks_a_transfer(instruction) && !holds_up_scatter(instruction));
        },
        [&](const ir::Map&) {
          is_read_narrow(instruction) ? visit_free(instruction, true) : visit_arithmetic(instruction);
        },
        [&](const ir::Gather&) {
          holds_up_scatter(instruction) ? store(instruction) : visit_arithmetic(instruction);
        },
        [&](const ir::Reduce&) { visit_arithmetic(instruction); },
        [&](const ir::Contract&) { visit_arithmetic(instruction); },
        [&](const ir::Pad&) {
          store_boxes(instruction, boxes_of_pad(function_, instruction, layouts_[instruction.results[0]]));
        },
        [&](const ir::Concat& concat) { store_concat(instruction, concat.axis); },
        [&](const ir::Scatter& scatter) { store_scatter(instruction, scatter); },
        [&](const auto&) {
          const std::span<const ValueId> operands = instruction.operands;
          need_whole(is_routine_on_device(instruction) ? operands.first(1) : operands);
        });
  }

  // Deciding where an instruction is computed.

  void visit_grouped(const Instruction& instruction) {
    const ValueId result = instruction.results[0];
    const std::optional<int> axis = grouped_.at(result);
    std::vector<Read> tables;
    for (const Read& read : take_reads(result)) {
      if (!axis) {
        inline_at(instruction, read);
        continue;
      }
      Read row = read;
      row.position[*axis] = 0;
      auto table = std::ranges::find_if(tables, [&](const Read& other) {
        return other.group == row.group && other.position == row.position;
      });
      if (table == tables.end()) {
        row.expr = add_table(*row.group, instruction, row.position, *axis);
        table = tables.insert(table, row);
      }
      read.group->draft.define(read.expr, {compute_type(function_.type(result).dtype),
                                           kernel::Entry{table->expr, read.position[*axis]}});
    }
  }

  ExprId add_table(Group& group, const Instruction& instruction, Position position, int axis) {
    const ir::Type& type = function_.type(instruction.results[0]);
    kernel::Reduction table{.form = kernel::Reduction::Form::Table};
    position[axis] = group.draft.add_reduction_axes({type.shape[axis]}, position, table.axes)[0];
    table.operand = expand(group, instruction, position, Fetch::Compute);
    return group.draft.add({compute_type(type.dtype), std::move(table)});
  }

  void visit_constant(const Instruction& instruction, const Tensor& value) {
    if (const std::optional<Shifts> shifts = as_shifts(value)) return visit_shifts(instruction, *shifts);
    if (value.size() != 1 || is_narrow(value.dtype())) return;
    const DType type = compute_type(value.dtype());
    const auto literal = is_float(type) ? kernel::Literal{.real = value.double_at(0)}
                                        : kernel::Literal{.integer = value.integer_at(0)};
    for (const Read& read : take_reads(instruction.results[0]))
      read.group->draft.define(read.expr, {type, literal});
  }

  /// As a function of the position, each shift becomes a literal once its loop is unrolled.
  void visit_shifts(const Instruction& instruction, const Shifts& shifts) {
    for (const Read& read : take_reads(instruction.results[0])) {
      Draft& draft = read.group->draft;
      const ExprId shift =
          draft.add({DType::I64, kernel::Index{(read.position[0] * shifts.step) + shifts.first}});
      draft.define(read.expr, {DType::U8, kernel::Apply{ir::ScalarOp::Cast, {shift}}});
    }
  }

  void visit_dims(const Instruction& instruction, const ir::Dims& dims) {
    const ValueId result = instruction.results[0];
    std::erase_if(readers_[result].reads, [&](const Read& read) {
      const auto index = dims.values.size() == 1 ? 0 : read.position[0].constant();
      if (!index || *index < 0 || *index >= std::ssize(dims.values)) return false;
      read.group->draft.define(read.expr, {DType::I64, kernel::Index{dims.values[*index]}});
      return true;
    });
    if (readers_[result].reads.empty() && readers_[result].whole < 0) return;
    storage_[result].allocated = true;
    if (dims.values.empty()) return;
    Draft& draft = add_group(result, ir::kHost).draft;
    for (int i = 0; i < std::ssize(dims.values); ++i) {
      draft.add_store({result, i, draft.add({DType::I64, kernel::Index{dims.values[i]}})});
    }
  }

  void visit_free(const Instruction& instruction, bool may_inline) {
    const ValueId result = instruction.results[0];
    if (may_inline && readers_[result].whole < 0) {
      for (const Read& read : take_reads(result)) inline_at(instruction, read);
    } else if (storage_[result].owner != result) {
      need_whole(instruction.operands);
    } else {
      store(instruction);
    }
  }

  /// Whether the Map's readers load its narrow operand, and repeat it. That goes for a weight's decoding. A
  /// GPU also multiplies 16-bit floats as they are stored, where the CPU would widen each one many times.
  bool is_read_narrow(const Instruction& map) const {
    const ValueId result = map.results[0];
    const DType from = function_.type(map.operands[0]).dtype;
    const std::vector<Read>& reads = readers_[result].reads;
    const auto multiplies_there = [&](const Read& read) {
      return read.fetch == Fetch::Load && read.group->device == map.device;
    };
    return is_weight_[result] ||
           (map.device != ir::kHost && map.as<ir::Map>()->op == ir::ScalarOp::Cast &&
            from != compute_type(from) && function_.type(result).dtype == compute_type(from) &&
            std::ranges::all_of(reads, multiplies_there));
  }

  bool is_loaded(const Instruction& instruction) const {
    return std::ranges::count(readers_[instruction.results[0]].reads, Fetch::Load, &Read::fetch) != 0;
  }

  /// A slice or transpose that another device reads is made on its own device. A broadcast would only add
  /// traffic.
  bool shrinks_a_transfer(const Instruction& view) const {
    const ValueId result = view.results[0];
    return std::ranges::any_of(readers_[result].reads,
                               [&](const Read& read) { return read.group->device != view.device; }) &&
           is_nonnegative(size(view.operands[0]) - size(result));
  }

  /// Whether a View or a Gather takes a part of what a later Scatter updates, for a kernel that does not run
  /// before that. If the part were not stored first, the Scatter would have to copy the whole.
  bool holds_up_scatter(const Instruction& instruction) const {
    const ValueId result = instruction.results[0];
    const auto overwritten = overwritten_.find(memory_of(instruction.operands[0]));
    return overwritten != overwritten_.end() && !is_nonnegative(size(result) - size(overwritten->first)) &&
           std::ranges::any_of(readers_[result].reads,
                               [&](const Read& read) { return read.group->time <= overwritten->second; });
  }

  void visit_arithmetic(const Instruction& instruction) {
    const ValueId result = instruction.results[0];
    Readers& readers = readers_[result];
    if (readers.reads.empty()) return store(instruction);
    if (is_better_repeated(instruction)) {
      for (const Read& read : take_reads(result)) inline_at(instruction, read);
      return;
    }
    Group& first =
        *std::ranges::max(readers.reads, {}, [](const Read& read) { return read.group->time; }).group;
    const auto others =
        std::ranges::stable_partition(readers.reads, [&](const Read& read) { return read.group == &first; });
    const std::vector<Read> reads(readers.reads.begin(), others.begin());

    const bool shared = readers.whole >= 0 || !others.empty();
    const bool joins =
        first.time > readers.whole && std::ssize(reads) <= (shared ? 1 : repeats_allowed(instruction)) &&
        std::ranges::all_of(reads, [&](const Read& read) { return can_join(instruction, read); }) &&
        (!shared || covers(result, reads[0]));
    if (!joins) return store(instruction);

    readers.reads.erase(readers.reads.begin(), others.begin());
    for (const Read& read : reads) inline_at(instruction, read);
    if (shared) first.draft.add_store({result, offset(result, reads[0].position), reads[0].expr});
  }

  /// Cheap arithmetic on one value that is in memory anyway, such as `x - mean`, is done again by each kernel
  /// that reads it. They then read `x` in its place, and it is never written. So is dequantising, since the
  /// bytes are less to write.
  bool is_better_repeated(const Instruction& instruction) const {
    const Readers& readers = readers_[instruction.results[0]];
    std::vector<ValueId> large = instruction.operands;
    std::erase_if(large, [&](ValueId operand) { return is_broadcast_[operand]; });
    return instruction.is<ir::Map>() && readers.whole < 0 && large.size() == 1 &&
           ((instruction.operands.size() > 1 && uses_[large[0]] > 1) ||
            is_widened_byte_[instruction.results[0]]) &&
           std::ssize(readers.reads) <= repeats_allowed(instruction) &&
           std::ranges::all_of(readers.reads, [&](const Read& read) { return can_join(instruction, read); });
  }

  int repeats_allowed(const Instruction& instruction) const {
    const auto* map = instruction.as<ir::Map>();
    const bool cheap = map != nullptr && !is_transcendental(map->op) && map->op != ir::ScalarOp::Div &&
                       map->op != ir::ScalarOp::Rem && map->op != ir::ScalarOp::Sqrt;
    // On the CPU, rounding a result to 16 bits costs several times the arithmetic.
    const DType type = function_.type(instruction.results[0]).dtype;
    const bool rounds = instruction.device == ir::kHost && type != compute_type(type);
    return !cheap ? 1 : rounds ? 2 : kMostRepeats;
  }

  bool can_join(const Instruction& instruction, const Read& read) const {
    const ValueId result = instruction.results[0];
    const Group& group = *read.group;
    const Draft& draft = group.draft;
    // An open size is seldom broadcast, and cheap arithmetic loses little if it is.
    const Dim elements =
        repeats_allowed(instruction) > 1 && !is_nonnegative(size(result) - draft.visits(read.position))
            ? draft.size_unless_broadcast(read.position, shape(result))
            : size(result);
    if (group.block != block_ || group.device != instruction.device || read.fetch == Fetch::Load ||
        draft.size() > kMostExprs || !is_nonnegative(elements - draft.visits(read.position))) {
      return false;
    }
    // Every index is checked, so a Gather joins only a kernel that reads all of it.
    if (instruction.is<ir::Gather>()) return draft.places(read.position) == size(result);
    if (result == group.block_products) return true;
    if (instruction.is<ir::Contract>() || block_products_.contains(result))
      return !draft.has_reduction && covers(result, read);
    if (!instruction.is<ir::Reduce>()) return true;
    // Threads share a kernel by the rows of its Reductions, so a Reduction with too few would hold back all
    // the rest.
    constexpr std::int64_t kFewRows = 4;
    constexpr std::int64_t kFewPoints = 1 << 14;
    const bool holds_back =
        is_nonnegative(kFewRows - size(result)) && !is_nonnegative(kFewPoints - draft.points());
    // In the same way, a kernel with too few points would hold back a large Reduction with many rows.
    const bool is_held_back = is_nonnegative(kFewRows - draft.points()) &&
                              !is_nonnegative(kFewRows - size(result)) &&
                              !is_nonnegative((kFewRows * kFewPoints) - size(instruction.operands[0]));
    return draft.product == kernel::kNoExpr && !draft.serial && !holds_back && !is_held_back;
  }

  bool covers(ValueId value, const Read& read) const {
    const Order axes = significant_axes(shape(value), layouts_[value]);
    const Draft& draft = read.group->draft;
    return !draft.serial && draft.covers(read.position, shape(value), axes.empty() ? 0 : axes.back());
  }

  // Settling reads.

  std::vector<Read> take_reads(ValueId value) { return std::exchange(readers_[value].reads, {}); }

  void need_whole(std::span<const ValueId> values) {
    ++clock_;
    for (const ValueId value : values) readers_[value].whole = clock_;
  }

  ExprId element(Group& group, ValueId value, const Position& position, Fetch fetch) {
    std::vector<Read>& reads = readers_[value].reads;
    const auto same = std::ranges::find_if(
        reads, [&](const Read& read) { return read.group == &group && read.position == position; });
    if (same == reads.end())
      return reads.emplace_back(Read{&group, position, fetch, group.draft.reserve()}).expr;
    same->fetch = std::max(same->fetch, fetch);
    return same->expr;
  }

  template <typename Action>
  auto with_expander(Group& group, Action action) {
    const auto read = [&](ValueId value, const Position& position, Fetch fetch) {
      return element(group, value, position, fetch);
    };
    return action(Expander{function_, layouts_, group.draft, read});
  }

  ExprId expand(Group& group, const Instruction& instruction, const Position& position, Fetch fetch) {
    const ExprId expr = with_expander(
        group, [&](const Expander& expander) { return expander.expand(instruction, position, fetch); });
    const auto products = block_products_.find(instruction.results[0]);
    if (products != block_products_.end() && group.draft.has_reduction) {
      group.block_products = products->second;
      group.draft.product = expr;
    }
    return expr;
  }

  void inline_at(const Instruction& instruction, const Read& read) {
    read.group->draft.forward(read.expr, expand(*read.group, instruction, read.position, read.fetch));
  }

  void load(ValueId value) {
    const DType type = compute_type(function_.type(value).dtype);
    for (const Read& read : take_reads(value)) {
      read.group->draft.define(read.expr,
                               {type, kernel::Load{storage_[value].owner, offset(value, read.position)}});
    }
  }

  // Kernels that store an instruction's result.

  Group& add_group(ValueId root, ir::DeviceId device) {
    return groups_.emplace_back(Group{{}, root, block_, device, ++clock_});
  }

  static Position add_axes(Draft& draft, const Shape& extents, const Order& order) {
    Position position(extents.size());
    for (const int axis : order) position[axis] = draft.add_axis(extents[axis]);
    return position;
  }

  static Position shifted(Position position, const Position& by) {
    for (std::size_t axis = 0; axis < position.size(); ++axis) position[axis] = position[axis] + by[axis];
    return position;
  }

  void store(const Instruction& instruction) {
    const ValueId result = instruction.results[0];
    if (readers_[result].reads.empty() && readers_[result].whole < 0) return;
    storage_[result].allocated = true;
    if (size(result) == 0) return;
    Group& group = add_group(result, instruction.device);
    const Position position = add_axes(group.draft, shape(result), layouts_[result]);
    group.draft.add_store(
        {result, offset(result, position), expand(group, instruction, position, Fetch::Compute)});
  }

  void store_boxes(const Instruction& instruction, std::span<const Box> boxes) {
    // From this many pieces on, their places are arguments, so that those of one shape share their code.
    constexpr std::size_t kManyPieces = 4;
    const ValueId result = instruction.results[0];
    storage_[result].allocated = true;
    for (const Box& box : std::views::reverse(boxes)) {
      if (product(box.extents) == 0) continue;
      Group& group = add_group(result, instruction.device);
      const Position position = add_axes(group.draft, box.extents, layouts_[result]);
      const ExprId value = element(group, box.source, shifted(box.from, position), Fetch::Compute);
      for (const Position& corner : box.corners) {
        const Dim start = offset(result, corner);
        const Dim place =
            instruction.operands.size() >= kManyPieces ? group.draft.add_argument(start) : start;
        group.draft.add_store({result, offset(result, position) + place, value});
      }
    }
  }

  void store_concat(const Instruction& instruction, int axis) {
    const ValueId result = instruction.results[0];
    const std::optional<ValueId> cache = storage_[result].appends_to = cache_under(result, axis);
    const std::vector<Box> boxes = boxes_of_concat(function_, instruction);
    store_boxes(instruction, std::span(boxes).subspan(cache ? 1 : 0));
    if (cache) need_whole(std::span(&*cache, 1));
  }

  /// Gives the cache at whose end in memory a Concat's result grows, so that what it holds is not copied.
  std::optional<ValueId> cache_under(ValueId result, int axis) const {
    const auto cache = caches_.extended.find(result);
    const Order axes = significant_axes(shape(result), layouts_[result]);
    const bool appends = cache != caches_.extended.end() && axes.front() == axis &&
                         significant_axes(shape(result), layouts_[cache->second]) == axes;
    return appends ? std::optional(cache->second) : std::nullopt;
  }

  void store_scatter(const Instruction& instruction, const ir::Scatter& scatter) {
    const ValueId result = instruction.results[0];
    const std::span<const ValueId> operands = instruction.operands;
    const ValueId updates = operands[1];
    storage_[result].allocated = storage_[result].overwrites_operand = true;
    if (size(updates) != 0) {
      Group& group = add_group(result, instruction.device);
      group.draft.serial = true;
      const Position position =
          add_axes(group.draft, shape(updates), row_major(function_.type(updates).rank()));
      const Position place = with_expander(group, [&](const Expander& expander) {
        return expander.address(instruction, scatter.axes, operands.subspan(2), position);
      });
      group.draft.add_store({result, offset(result, place), element(group, updates, position, Fetch::Compute),
                             scatter.combine});
    }
    need_whole(operands.first(1));
    // Copying so few elements costs no more than a launch.
    constexpr std::int64_t kFewElements = 1024;
    if (!is_nonnegative(kFewElements - size(result))) overwritten_[memory_of(operands[0])] = clock_;
  }

  const ir::Function& function_;
  const Layouts& layouts_;
  const GroupedValues& grouped_;
  Caches caches_;
  std::vector<Readers> readers_;
  /// For each View, this holds the value whose memory it reads.
  std::map<ValueId, ValueId> shown_;
  /// For the data of each Scatter visited so far, this holds the time at which it may be overwritten.
  std::map<ValueId, int> overwritten_;
  std::vector<bool> is_broadcast_;
  /// The value is a byte in a wider type, perhaps less a zero point and times a scale.
  std::vector<bool> is_widened_byte_;
  std::vector<bool> is_weight_;
  std::map<ValueId, ValueId> block_products_;
  /// How many instructions read each value.
  std::vector<int> uses_;
  std::vector<Storage> storage_;
  std::deque<Group> groups_;
  const ir::Block* block_ = nullptr;
  int clock_ = 0;
};

}  // namespace

std::vector<Storage> fuse(const ir::Function& function, const Layouts& layouts,
                          const GroupedValues& grouped) {
  return Fuser(function, layouts, grouped).finish();
}

}  // namespace cleave::passes
