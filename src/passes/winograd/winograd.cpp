#include "passes/winograd/winograd.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "kernel/cost.h"
#include "passes/winograd/convolution.h"
#include "passes/winograd/guard.h"
#include "passes/winograd/term.h"
#include "runtime/footprint.h"
#include "tensor/weight.h"

namespace cleave::passes {
namespace winograd {
namespace {

using kernel::Axis;
using kernel::ExprId;
using kernel::Kernel;
using kernel::Load;
using runtime::Slot;

std::int64_t transformed_size(const Convolution& c) {
  return c.places() * c.column.pieces() * size_of(c.channel) * size_of(c.filter);
}

/// Gives 1 if the image holds a tile and the estimated cycles are at least a fifth fewer than those of the
/// direct sum, and otherwise 0.
Dim pays(const Convolution& c, const kernel::Processor& processor) {
  constexpr std::int64_t kFewestChannels = 16;
  // Where only the run can tell whether they pay, larger weights are not worth their memory.
  constexpr std::int64_t kMostDoubtfulBytes = 16 << 20;
  const std::int64_t bytes = transformed_size(c) * 4;
  const Dim fits = min(c.row.whole_blocks(), c.column.whole_blocks());
  if (std::min(size_of(c.channel), size_of(c.filter)) < kFewestChannels || fits == 0 ||
      (!c.tiles().is_constant() && bytes > kMostDoubtfulBytes))
    return 0;
  const std::int64_t pairs = size_of(c.channel) * size_of(c.filter) / processor.multiply_adds_per_cycle;
  const std::int64_t bytes_per_cycle =
      bytes > processor.l2_cache_bytes ? processor.memory_bytes_per_cycle : processor.l2_bytes_per_cycle;
  const Dim direct = c.batch.extent * c.row.covered() * c.column.covered() * (c.taps() * pairs);
  // The outputs that the tiles leave out need the plain weights too.
  const std::int64_t plain_bytes =
      c.column.covers_all ? 0 : c.taps() * size_of(c.channel) * size_of(c.filter) * 4;
  const Dim products = max(c.tiles() * (c.places() * c.column.pieces() * pairs), bytes / bytes_per_cycle) +
                       (plain_bytes / bytes_per_cycle);
  const Dim transforms =
      c.tiles() * std::llround(static_cast<double>((size_of(c.channel) + size_of(c.filter)) * c.places()) *
                               processor.winograd_transform_cycles);
  return min(max(min((direct * 4) - ((products + transforms) * 5), fits), 0), 1);
}

Dim at_launch(const Dim& dim, const std::vector<Dim>& arguments) {
  return dim.substitute([&](Symbol parameter) { return arguments[parameter.id]; });
}

/// Returns the slots of the weights that 1-D convolutions may transform. These gain half as much as those of
/// pictures, and a model of speech has many, so they share a limited memory. Their lengths are seldom known,
/// but a model's longest lines have the fewest channels. So those come first, and then the windows that gain
/// most.
std::set<Slot> afford_lines(const Assembly& assembly, const kernel::Processor& processor) {
  constexpr std::int64_t kMostBytes = 48 << 20;
  std::vector<std::pair<Convolution, Slot>> lines;
  runtime::for_each_step(assembly.program.body, [&](const runtime::Step& step) {
    const auto* launch = step.as<runtime::Launch>();
    if (launch == nullptr || launch->device != runtime::kHost) return;
    const std::optional<Convolution> c = match_convolution(assembly.kernels[launch->kernel], processor);
    if (!c || !c->is_line() || pays(*c, processor) == 0) return;
    const Slot weights = launch->inputs[c->weights.buffer];
    if (assembly.program.slots[weights].constant) lines.emplace_back(*c, weights);
  });
  std::ranges::stable_sort(lines, {}, [](const auto& line) {
    const Convolution& c = line.first;
    return std::pair(size_of(c.channel) * size_of(c.filter),
                     static_cast<double>(c.places() * c.column.pieces()) / static_cast<double>(c.taps()));
  });
  std::set<Slot> afforded;
  std::int64_t left = kMostBytes;
  for (const auto& [c, weights] : lines) {
    const std::int64_t bytes = transformed_size(c) * 4;
    if (bytes <= left && afforded.insert(weights).second) left -= bytes;
  }
  return afforded;
}

/// Adds a parameter after the others, and returns it.
Symbol add_parameter(Kernel& kernel) {
  const Symbol added{kernel.parameter_count++};
  const auto renumber = [&](Symbol& symbol) { symbol.id += symbol.id >= added.id ? 1 : 0; };
  kernel::for_each_dim(kernel, [&](Dim& dim) {
    dim = dim.substitute([&](Symbol symbol) {
      renumber(symbol);
      return Dim(symbol);
    });
  });
  for (Axis& axis : kernel.axes) renumber(axis.index);
  for (Axis& axis : std::get<kernel::Reduction>(kernel.exprs[kernel.product].node).axes) renumber(axis.index);
  ++kernel.symbol_count;
  return added;
}

/// Gives the transformed weights, whose axes are the place in a tile, the piece, the channel and the filter.
Tensor transform_weights(const Convolution& c, const Weights& weights) {
  const std::int64_t channels = size_of(c.channel);
  const std::int64_t filters = size_of(c.filter);
  const std::int64_t pieces = c.column.pieces();
  const Transform& across = c.column.transform;
  // Each matrix of the result is a sum over some of the taps, each with its share.
  std::vector<std::vector<std::pair<std::int64_t, double>>> shares(c.places() * pieces);
  for (std::int64_t place = 0; place < c.places(); ++place) {
    for (std::int64_t tap = 0; tap < c.taps(); ++tap) {
      const auto [i, j] = std::div(tap, size_of(c.column.tap));
      const double share = c.row.transform.share(place / across.places(), i) *
                           across.share(place % across.places(), j % across.taps());
      if (share != 0) shares[(place * pieces) + (j / across.taps())].emplace_back(tap, share);
    }
  }
  Tensor result(DType::F32, {c.places(), pieces, channels, filters});
  std::vector<double> taps(c.taps() * filters);
  std::vector<double> sums(filters);
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    for (std::int64_t filter = 0; filter < filters; ++filter) {
      for (std::int64_t tap = 0; tap < c.taps(); ++tap)
        taps[(tap * filters) + filter] = weights.at(channel, filter, tap);
    }
    for (std::int64_t matrix = 0; matrix < std::ssize(shares); ++matrix) {
      std::ranges::fill(sums, 0);
      for (const auto& [tap, share] : shares[matrix]) {
        for (std::int64_t filter = 0; filter < filters; ++filter)
          sums[filter] += share * taps[(tap * filters) + filter];
      }
      std::ranges::transform(sums, &result.elements<float>()[((matrix * channels) + channel) * filters],
                             [](double sum) { return static_cast<float>(sum); });
    }
  }
  return result;
}

/// Where the transformed inputs, or the products, lie in their buffer.
struct Tiles {
  const Convolution& c;
  const Axis& channels;

  /// A spare line between the places of a picture's tile keeps the 36 that are touched together out of each
  /// other's cache sets.
  std::int64_t pitch() const {
    return size_of(channels) + (!c.is_line() && size_of(channels) % 64 == 0 ? 16 : 0);
  }
  /// A line has few places, and too many tiles for the cache, so each place is one stream through memory. The
  /// same spare line follows each.
  Dim at(const Dim& tile, const Dim& place) const {
    return c.is_line() ? (place * ((c.tiles() * pitch()) + 16)) + (tile * pitch())
                       : ((tile * c.places()) + place) * pitch();
  }
  Dim at(const TileLoops& loops, std::int64_t i, std::int64_t j) const {
    return at(loops.tile, (i * c.column.transform.places()) + j) + loops.channel;
  }
  Dim size() const { return c.is_line() ? at(0, c.places()) : at(c.tiles(), 0); }
};

/// Applies one of the transforms to the tile whose places `element` gives.
void transform_tile(const Convolution& c,
                    std::vector<Term> (Transform::*which)(const std::vector<Term>&) const, auto element,
                    auto emit) {
  transform_grid(c.row.transform.places(), c.column.transform.places(),
                 std::bind_front(which, &c.row.transform), std::bind_front(which, &c.column.transform),
                 element, emit);
}

Kernel input_kernel(const Convolution& c, DType image_type) {
  Kernel kernel = c.new_kernel({image_type, DType::F32}, 1);
  const TileLoops loops(kernel, c, TileLoops::Over::Inputs, size_of(c.channel), /*in_order=*/false);
  transform_tile(
      c, &Transform::of_inputs,
      [&](std::int64_t i, std::int64_t j) { return load(kernel, 0, loops.place(c.image.offset, c, i, j)); },
      [&](std::int64_t i, std::int64_t j, Term value) {
        kernel.stores.push_back({1, Tiles{c, c.channel}.at(loops, i, j), value.id});
      });
  return kernel;
}

/// The tiles of all items are one axis. The last of each item only feed the pieces of earlier ones, and
/// nothing reads their own products.
Kernel product_kernel(const Convolution& c) {
  Kernel kernel = c.new_kernel({DType::F32, DType::F32, DType::F32}, 2);
  const std::int64_t pieces = c.column.pieces();
  const Axis place{{kernel.symbol_count++}, c.places()};
  const Axis tile{{kernel.symbol_count++}, max(c.tiles() - ((pieces - 1) * c.column.dilation), 0)};
  const Axis filter{{kernel.symbol_count++}, c.filter.extent};
  kernel.axes = {place, tile, filter};
  std::vector<Axis> terms;
  const Dim piece = pieces == 1 ? Dim(0) : terms.emplace_back(Axis{{kernel.symbol_count++}, pieces}).index;
  const Axis channel = terms.emplace_back(Axis{{kernel.symbol_count++}, c.channel.extent});
  const Term input = load(
      kernel, 0, Tiles{c, c.channel}.at(tile.index + piece * c.column.dilation, place.index) + channel.index);
  const Dim matrix = Dim(place.index) * pieces + piece;
  const Term weight =
      load(kernel, 1, (matrix * channel.extent + channel.index) * filter.extent + filter.index);
  kernel.product = sum_over(terms, input * weight).id;
  kernel.stores.push_back({2, Tiles{c, c.filter}.at(tile.index, place.index) + filter.index, kernel.product});
  return kernel;
}

/// Transforms the products back, and does all that followed the sum in `source`. Its buffers are the products
/// and then those of `source`.
Kernel output_kernel(const Convolution& c, const Kernel& source) {
  Kernel kernel = c.new_kernel(source.buffers, source.input_count + 1);
  kernel.buffers.insert(kernel.buffers.begin(), DType::F32);
  const TileLoops loops(kernel, c, TileLoops::Over::Outputs, size_of(c.filter),
                        c.row.overlaps() || c.column.overlaps());
  const auto axes = kernel::free_axes(source);
  const auto finish = [&](std::int64_t i, std::int64_t j, Term sum) {
    std::vector<ExprId> ids(source.exprs.size(), sum.id);
    for (ExprId id = 0; id < std::ssize(source.exprs); ++id) {
      if (id == source.product || std::ranges::binary_search(axes[id], c.channel.index) ||
          std::ranges::binary_search(axes[id], c.column.tap.index))
        continue;
      kernel::Expr expr = source.exprs[id];
      if (auto* index = std::get_if<kernel::Index>(&expr.node))
        index->value = loops.place(index->value, c, i, j);
      if (auto* read = std::get_if<Load>(&expr.node))
        *read = {read->buffer + 1, loops.place(read->offset, c, i, j)};
      if (auto* narrow = std::get_if<kernel::Narrow>(&expr.node)) narrow->operand = ids[narrow->operand];
      if (auto* node = std::get_if<kernel::Apply>(&expr.node)) {
        for (ExprId& operand : node->operands) operand = ids[operand];
      }
      ids[id] = add(kernel, std::move(expr)).id;
    }
    for (const kernel::Store& store : source.stores)
      kernel.stores.push_back({store.buffer + 1, loops.place(store.offset, c, i, j), ids[store.value]});
  };
  transform_tile(
      c, &Transform::of_products,
      [&](std::int64_t i, std::int64_t j) { return load(kernel, 0, Tiles{c, c.filter}.at(loops, i, j)); },
      finish);
  return kernel;
}

std::vector<Slot> with_first(Slot first, std::vector<Slot> others) {
  others.insert(others.begin(), first);
  return others;
}

/// The constants that are made from a convolution's weights.
struct Derived {
  Slot transformed = 0;
  Slot gains = 0;
};

class Rewriter {
 public:
  Rewriter(Assembly& assembly, const kernel::Processor& processor)
      : program_(assembly.program),
        kernels_(assembly.kernels),
        processor_(processor),
        afforded_(afford_lines(assembly, processor)) {}

  void rewrite(runtime::Block& block) {
    std::vector<runtime::Step> steps;
    for (runtime::Step& step : block.steps) {
      for (runtime::Block* inner : blocks_of(step)) rewrite(*inner);
      if (!replace(step, steps)) steps.push_back(std::move(step));
    }
    block.steps = std::move(steps);
  }

 private:
  /// Appends the steps that take the place of this one, if it is a convolution that gains by them.
  bool replace(const runtime::Step& step, std::vector<runtime::Step>& steps) {
    const auto* launch = step.as<runtime::Launch>();
    if (launch == nullptr || launch->device != runtime::kHost) return false;
    Kernel source = kernels_[launch->kernel];
    std::vector<Dim> arguments = launch->arguments;
    const std::optional<Convolution> match = match_convolution(source, processor_);
    Dim applies = match ? pays(*match, processor_) : 0;
    if (applies == 0) return false;
    const Slot taps = launch->inputs[match->weights.buffer];
    if (match->is_line() && !afforded_.contains(taps)) return false;
    const std::optional<Derived> derived = derive(*match, taps);
    if (!derived) return false;

    // Where the sizes decide, the answer is one more parameter. If it is 0, the new kernels get an empty
    // batch, and the repair does all the work.
    if (applies != 1) {
      arguments.push_back(at_launch(applies, arguments));
      applies = add_parameter(source);
    }
    // The item and the number of a strip are parameters too, which its loop gives.
    const bool has_strips = match->column.strip_blocks != 0;
    const Dim item = has_strips ? add_parameter(source) : Dim();
    const Dim strip = has_strips ? add_parameter(source) : Dim();
    arguments.resize(source.parameter_count);
    const Convolution whole = *match_convolution(source, processor_);

    const Site site{steps, arguments, step.origin};
    const Slot doubts = allocate(site, DType::Bool, whole.output_pixels());
    if (has_strips) {
      const Dim strips = at_launch(floor_div(whole.column.blocks(), whole.column.strip_blocks), arguments);
      runtime::Loop loop{.iteration = program_.add_symbol(),
                         .trips = at_launch(whole.batch.extent * applies, arguments) * strips,
                         .is_tiling = true};
      const Dim which = whole.batch.extent == 1 ? 0 : floor_div(loop.iteration, strips);
      arguments[item.symbol()->id] = which;
      arguments[strip.symbol()->id] = loop.iteration - (which * strips);
      add_tiles({loop.body.steps, arguments, step.origin}, strip_of(whole, item, strip), whole, source,
                *launch, *derived, doubts);
      steps.push_back({std::move(loop), step.origin});
    } else {
      Convolution c = whole;
      c.batch.extent = c.batch.extent * applies;
      add_tiles(site, c, whole, source, *launch, *derived, doubts);
    }
    run(site, repair_kernel(whole, source, applies), with_first(doubts, launch->inputs), launch->outputs,
        (1 - applies) * kernel::estimate_cycles(source));
    return true;
  }

  /// Where new steps go, and the arguments of their kernels.
  struct Site {
    std::vector<runtime::Step>& steps;
    std::vector<Dim> arguments;
    std::int32_t origin = -1;
  };

  /// Appends the steps that give the outputs of the tiles of `c`, and their doubts.
  void add_tiles(const Site& site, const Convolution& c, const Convolution& whole, const Kernel& source,
                 const runtime::Launch& launch, const Derived& derived, Slot doubts) {
    const auto make = [&](Kernel kernel, std::vector<Slot> inputs, const Dim& size) {
      const Slot slot = allocate(site, DType::F32, size);
      run(site, std::move(kernel), std::move(inputs), {slot});
      return slot;
    };
    const Slot image = launch.inputs[c.image.buffer];
    const DType image_type = source.buffers[c.image.buffer];
    const std::int64_t sets = program_.slots[derived.gains].shape[0].offset();
    const Slot energies =
        make(energy_kernel(c, image_type, sets), {image, derived.gains}, sets * c.input_pixels());
    run(site, doubt_kernel(c, whole, sets), {energies}, {doubts});
    const Slot inputs = make(input_kernel(c, image_type), {image}, Tiles{c, c.channel}.size());
    const Slot products = make(product_kernel(c), {inputs, derived.transformed}, Tiles{c, c.filter}.size());
    run(site, output_kernel(c, source), with_first(products, launch.inputs), launch.outputs);
  }

  Slot allocate(const Site& site, DType type, const Dim& size) {
    const Slot slot = program_.add_slot("Winograd tiles", type, {at_launch(size, site.arguments)});
    site.steps.push_back({runtime::Allocate{slot}});
    return slot;
  }

  void run(const Site& site, Kernel kernel, std::vector<Slot> inputs, std::vector<Slot> outputs,
           const Dim& more_cycles = 0) {
    kernel::drop_unread_inputs(kernel, inputs);
    site.steps.push_back(
        {runtime::Launch{.kernel = static_cast<int>(kernels_.size()),
                         .inputs = std::move(inputs),
                         .outputs = std::move(outputs),
                         .arguments = site.arguments,
                         .cycles = at_launch(kernel::estimate_cycles(kernel) + more_cycles, site.arguments)},
         site.origin});
    kernels_.push_back(std::move(kernel));
  }

  std::optional<Derived> derive(const Convolution& c, Slot taps) {
    const std::optional<Tensor> constant = program_.slots[taps].constant;
    if (!constant) return std::nullopt;
    Extents key{taps, c.weights.offset.offset()};
    for (const Axis& axis : {c.channel, c.filter, c.row.tap, c.column.tap})
      key.insert(key.end(), {size_of(axis), stride(c.weights, axis).offset()});
    const auto [entry, is_new] = derived_.try_emplace(key);
    if (!is_new) return entry->second;

    const auto add_constant = [&](const Tensor& tensor) {
      const Slot slot = program_.add_slot(program_.slots[taps].name, DType::F32, to_shape(tensor.shape()));
      program_.slots[slot].constant = tensor;
      return slot;
    };
    const Weights weights(c, *constant);
    if (const std::optional<Tensor> gains = channel_gains(c, weights)) {
      const std::string recipe = "Winograd " + to_string(std::span(key).subspan(1));
      const Tensor transformed =
          cleave::derive(*constant, recipe, [&] { return transform_weights(c, weights); });
      entry->second = {add_constant(transformed), add_constant(*gains)};
    }
    return entry->second;
  }

  runtime::Program& program_;
  std::vector<Kernel>& kernels_;
  const kernel::Processor& processor_;
  std::set<Slot> afforded_;
  /// The key is the slot of the weights and how they are read. Weights that do not suit have no value.
  std::map<Extents, std::optional<Derived>> derived_;
};

}  // namespace
}  // namespace winograd

void use_winograd(Assembly& assembly, const kernel::Processor& processor) {
  winograd::Rewriter(assembly, processor).rewrite(assembly.program.body);
}

}  // namespace cleave::passes
