// Reads a bundle's index into today's structs. A number, a flag or an enumerator takes 8 bytes. A string or a
// list starts with its length, an optional value with a flag, and a choice with its tag. Today's version only
// adds kinds of step to version 1, and fields at the end, so one reader serves both.
//
// Each function reads one record, in the order of the file. When a struct changes, change where a value goes,
// and never what is read. C++ evaluates the items between braces from left to right, which this relies on.

#include <functional>
#include <utility>

#include "bundle/container.h"
#include "bundle/contents.h"
#include "bundle/tags.h"
#include "support/error.h"

namespace cleave::bundle {
namespace {

using tags::AttributeTag;
using tags::SizeTag;
using tags::StepTag;

class Reader {
 public:
  explicit Reader(const ContainerReader& container) : container_(container), unread_(container.index()) {}

  Contents contents() {
    Contents result{.processor = text(), .devices = list(&Reader::text), .outline = outline()};
    result.node_devices = node_devices_ = ids();
    result.regions = list(&Reader::region);
    result.controls = list(&Reader::control);
    result.variants = list(&Reader::variant);
    result.init = optional(&Reader::program);
    result.init_outputs = list(&Reader::tensor);
    if (container_.version() != 1) add_later_fields(result);
    if (!unread_.empty()) reject("the bundle is damaged: its index has {} bytes too many", unread_.size());
    return result;
  }

 private:
  // What today's version has after the fields of version 1.

  void add_later_fields(Contents& contents) {
    for (Variant& each : contents.variants) {
      for (runtime::Program* program : {&each.plain.program, &each.counting.program}) {
        for (const int position : ids()) program->parameter_axes[position] = id();
        for (const int position : ids()) program->result_axes[position] = id();
      }
    }
    for (graph::Carried& each : contents.outline.state) each.keep_if_empty = word<std::uint8_t>() != 0;
    for (Variant& each : contents.variants) {
      for (const int position : ids()) each.outputs.omitted.push_back(position);
      each.shown = text();
      add_extensions(each.plain);
      add_extensions(each.counting);
    }
  }

  void add_extensions(Code& code) {
    code.extensions = list(&Reader::extension);
    for (const runtime::HostExtension& each : code.extensions) {
      if (each.tasks.size() != code.program.host_kernels.size())
        reject("the bundle is damaged: its code for {} has {} kernels, and not {}", each.processor,
               each.tasks.size(), code.program.host_kernels.size());
    }
  }

  runtime::HostExtension extension() {
    return {.processor = text(), .objects = list(&Reader::text), .tasks = dims()};
  }

  // Numbers and containers.

  std::string_view bytes(std::size_t size) {
    if (size > unread_.size()) reject("the bundle is damaged: its index ends early");
    return std::exchange(unread_, unread_.substr(size)).substr(0, size);
  }

  template <typename T>
  T word() {
    T value{};
    bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::int64_t integer() { return word<std::int64_t>(); }
  double real() { return word<double>(); }
  std::int32_t id() { return static_cast<std::int32_t>(integer()); }
  bool flag() { return integer() != 0; }
  std::string text() { return std::string(bytes(integer())); }
  std::vector<std::int32_t> ids() { return list(&Reader::id); }

  /// Reads a number below `count`.
  std::size_t choice(std::size_t count) {
    const auto value = word<std::uint64_t>();
    if (value >= count) reject("the bundle is damaged: it has a choice of {}", value);
    return value;
  }

  template <typename Tag>
  Tag tag(Tag last) {
    return static_cast<Tag>(choice(static_cast<std::size_t>(last) + 1));
  }

  template <typename T, std::size_t kCount>
  T one_of(const std::array<T, kCount>& table) {
    return table[choice(kCount)];
  }

  /// The list grows as its items are read, so a false length cannot exhaust the memory.
  template <typename T>
  std::vector<T> list(T (Reader::*item)()) {
    std::vector<T> items;
    for (auto left = word<std::uint64_t>(); left > 0; --left) items.push_back(std::invoke(item, this));
    return items;
  }

  template <typename T>
  std::optional<T> optional(T (Reader::*item)()) {
    return flag() ? std::optional(std::invoke(item, this)) : std::nullopt;
  }

  // Tensors and sizes.

  DType dtype() { return one_of(tags::kDTypes); }

  Tensor tensor() {
    const DType type = dtype();
    Extents shape = list(&Reader::integer);
    return container_.tensor_at(integer(), type, std::move(shape));
  }

  Symbol symbol() { return {.id = id(), .nonnegative = flag()}; }
  Dim factor() {
    return Dim(Dim::Atom{.kind = one_of(tags::kAtoms), .symbol = symbol(), .lhs = dim(), .rhs = dim()});
  }

  Dim term() {
    Dim product = integer();
    for (const Dim& each : list(&Reader::factor)) product = product * each;
    return product;
  }

  Dim dim() {
    Dim sum = integer();
    for (const Dim& each : list(&Reader::term)) sum = sum + each;
    return sum;
  }

  std::vector<Dim> dims() { return list(&Reader::dim); }
  TensorType tensor_type() { return {.dtype = dtype(), .shape = dims()}; }
  Condition condition() { return {.value = dim(), .relation = one_of(tags::kRelations)}; }
  Message message() { return {.text = text(), .values = dims()}; }

  // The outline of the graph.

  graph::Size size() {
    switch (tag(SizeTag::Name)) {
      case SizeTag::Unknown: return {};
      case SizeTag::Number: return integer();
      case SizeTag::Name: break;
    }
    return text();
  }

  std::vector<graph::Size> sizes() { return list(&Reader::size); }

  graph::Value value() {
    return {.name = text(),
            .type = {.dtype = optional(&Reader::dtype),
                     .shape = optional(&Reader::sizes),
                     .sequence = flag(),
                     .optional = flag()},
            .constant = optional(&Reader::tensor)};
  }

  graph::Attribute attribute() {
    switch (tag(AttributeTag::Texts)) {
      case AttributeTag::Integer: return integer();
      case AttributeTag::Real: return real();
      case AttributeTag::Text: return text();
      case AttributeTag::Tensor: return tensor();
      case AttributeTag::Integers: return list(&Reader::integer);
      case AttributeTag::Reals: return list(&Reader::real);
      case AttributeTag::Texts: break;
    }
    return list(&Reader::text);
  }

  graph::Node node() {
    graph::Node result{
        .id = id(), .name = text(), .op = text(), .domain = text(), .control = one_of(tags::kControls)};
    for (const std::string& name : list(&Reader::text)) result.attributes[name] = attribute();
    return result;
  }

  /// Version 1 was written for a runtime in which an empty output never became the state.
  graph::Carried carried() {
    return {.input = text(), .output = text(), .initial = optional(&Reader::tensor), .keep_if_empty = true};
  }

  graph::Graph outline() {
    return {.name = text(),
            .dialect = one_of(tags::kDialects),
            .values = list(&Reader::value),
            .body = {.id = id(), .parameters = ids(), .nodes = list(&Reader::node), .results = ids()},
            .output_names = list(&Reader::text),
            .state = list(&Reader::carried),
            .node_count = id(),
            .block_count = id()};
  }

  Region region() {
    return {.name = text(), .kind = one_of(tags::kRegions), .block = id(), .device = id(), .nodes = ids()};
  }

  Control control() { return {.name = text(), .node = id()}; }

  // Steps.

  runtime::Task task() { return {.steps = ids(), .successors = ids(), .predecessor_count = id()}; }
  runtime::Assignment assignment() { return {.symbol = symbol(), .value = dim()}; }
  runtime::Stack stack() { return {.element = id(), .result = id(), .device = id()}; }

  runtime::Block block() {
    return {.steps = list(&Reader::step),
            .tasks = list(&Reader::task),
            .results = ids(),
            .assignments = list(&Reader::assignment),
            .releases = ids()};
  }

  runtime::Launch launch(bool is_gated) {
    return {.device = id(),
            .kernel = id(),
            .inputs = ids(),
            .outputs = ids(),
            .arguments = dims(),
            .first_fault = id(),
            .cycles = dim(),
            .gate = is_gated ? std::optional(id()) : std::nullopt};
  }

  runtime::Call call() {
    return {.routine = std::make_shared<const Routine>(Routine{.name = text()}),
            .site = {.inputs = ids(),
                     .input_shapes = list(&Reader::dims),
                     .outputs = ids(),
                     .symbols = list(&Reader::symbol),
                     .origin = text()}};
  }

  runtime::Loop loop(StepTag kind) {
    return {.iteration = symbol(),
            .trips = optional(&Reader::dim),
            .first_predicate = optional(&Reader::id),
            .next_predicate = optional(&Reader::id),
            .first_assignments = list(&Reader::assignment),
            .initial = ids(),
            .parameters = ids(),
            .results = ids(),
            .stacks = list(&Reader::stack),
            .body = block(),
            .first_releases = kind != StepTag::Loop ? ids() : std::vector<runtime::Slot>(),
            .gate = kind == StepTag::GatedLoop ? std::optional(id()) : std::nullopt};
  }

  runtime::Native native(bool is_sized) {
    return {.function = id(),
            .inputs = ids(),
            .outputs = ids(),
            .read_symbols = list(&Reader::symbol),
            .written_symbols = list(&Reader::symbol),
            .cycles = is_sized ? dim() : integer(),
            .tasks = is_sized ? dim() : integer(),
            .scratch_bytes = is_sized ? dim() : 0};
  }

  runtime::Step::Action action() {
    switch (const StepTag kind = tag(StepTag::GatedLoop)) {
      case StepTag::Allocate: return runtime::Allocate{.slot = id(), .device = id()};
      case StepTag::ReuseOrCopy: return runtime::ReuseOrCopy{.from = id(), .to = id(), .device = id()};
      case StepTag::Append:
        return runtime::ReuseOrCopy{.from = id(), .to = id(), .device = id(), .kept_bytes = dim()};
      case StepTag::Launch: return launch(/*is_gated=*/false);
      case StepTag::GatedLaunch: return launch(/*is_gated=*/true);
      case StepTag::Bind: return runtime::Bind{.slot = id(), .symbols = list(&Reader::symbol)};
      case StepTag::Check: return runtime::Check{.condition = condition(), .fault = id()};
      case StepTag::InputCheck:
        return runtime::Check{.condition = condition(), .fault = id(), .blames_inputs = true};
      case StepTag::Count: return runtime::Count{.counter = id()};
      case StepTag::LateCount: return runtime::Count{.counter = id(), .times = id()};
      case StepTag::Call: return call();
      case StepTag::Branch:
        return runtime::Branch{.predicate = id(), .on_true = block(), .on_false = block(), .results = ids()};
      case StepTag::Loop:
      case StepTag::ReleasingLoop:
      case StepTag::GatedLoop: return loop(kind);
      case StepTag::Native: return native(/*is_sized=*/false);
      case StepTag::SizedNative: break;
    }
    return native(/*is_sized=*/true);
  }

  runtime::Step step() {
    runtime::Step result{.action = action(), .origin = id(), .releases = ids()};
    const auto* stored = result.as<runtime::Call>();
    if (stored != nullptr && stored->routine->name == tags::kPluginRoutine) {
      if (result.origin < 0 || result.origin >= std::ssize(node_devices_))
        reject("the bundle is damaged: it lacks node {}, which a custom op names", result.origin);
      result.action = runtime::CustomOp{.device = node_devices_[result.origin], .site = stored->site};
    }
    return result;
  }

  // Kernels and programs.

  runtime::KernelNote note() { return {.loops = text(), .operations = dim()}; }
  runtime::HostKernel host_kernel() { return {.tasks = dim(), .note = note()}; }

  runtime::DevicePass device_pass() {
    return {.name = text(), .group_size = id(), .groups = dim(), .buffers = ids(), .written = ids()};
  }

  runtime::DeviceMatrices matrices() {
    return {.buffer = id(),
            .dtype = dtype(),
            .offset = dim(),
            .pitch = dim(),
            .stride = dim(),
            .by_columns = flag()};
  }

  runtime::DeviceProduct device_product() {
    return {.batch = dim(),
            .rows = dim(),
            .columns = dim(),
            .terms = dim(),
            .left = matrices(),
            .right = matrices(),
            .result = matrices()};
  }

  runtime::DeviceMethod device_method() {
    return {.applies = dim(),
            .scratch = dims(),
            .product = optional(&Reader::device_product),
            .passes = list(&Reader::device_pass)};
  }

  runtime::DeviceKernel device_kernel() {
    return {.methods = list(&Reader::device_method), .can_fault = flag(), .note = note()};
  }

  runtime::DeviceCode device_code() {
    return {.device = id(), .source = text(), .binaries = list(&Reader::text), .kernels = ids()};
  }

  runtime::SlotInfo slot() {
    return {.name = text(),
            .dtype = dtype(),
            .shape = dims(),
            .bytes = dim(),
            .constant = optional(&Reader::tensor),
            .offset = optional(&Reader::integer)};
  }

  /// Only their number is stored. They get their addresses when the code is loaded.
  std::vector<runtime::NativeEntry> natives() {
    const auto count = word<std::uint64_t>();
    if (count > container_.index().size()) reject("the bundle is damaged: it claims {} functions", count);
    return std::vector<runtime::NativeEntry>(count);
  }

  runtime::Program program() {
    return {.slots = list(&Reader::slot),
            .parameters = ids(),
            .body = block(),
            .result_shapes = list(&Reader::dims),
            .symbol_count = id(),
            .counter_count = id(),
            .arena_bytes = integer(),
            .faults = list(&Reader::message),
            .host_kernels = list(&Reader::host_kernel),
            .device_kernels = list(&Reader::device_kernel),
            .natives = natives(),
            .host_objects = list(&Reader::text),
            .device_code = list(&Reader::device_code)};
  }

  Variant variant() {
    return {.inputs = list(&Reader::tensor_type),
            .symbol_count = id(),
            .guards = list(&Reader::condition),
            .plain = {program()},
            .counting = {program()}};
  }

  const ContainerReader& container_;
  std::string_view unread_;
  std::vector<runtime::DeviceId> node_devices_;
};

}  // namespace

Contents parse(const FileBytes& file) {
  const ContainerReader container(file);
  return Reader(container).contents();
}

}  // namespace cleave::bundle
