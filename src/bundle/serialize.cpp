// Writes what parse.cpp reads. A change of the layout needs a new version.

#include <algorithm>
#include <concepts>
#include <map>
#include <ranges>

#include "bundle/container.h"
#include "bundle/contents.h"
#include "bundle/tags.h"
#include "support/error.h"
#include "support/match.h"

namespace cleave::bundle {
namespace {

using tags::AttributeTag;
using tags::SizeTag;
using tags::StepTag;

class Writer {
 public:
  std::string finish(const Contents& c) && {
    all(c.processor, c.devices, c.outline, c.node_devices, c.regions, c.controls, c.variants, c.init,
        c.init_outputs);
    for (const Variant& v : c.variants) {
      for (const Code* code : {&v.plain, &v.counting})
        all(code->program.parameter_axes, code->program.result_axes);
    }
    for (const graph::Carried& carried : c.outline.state) index_ += static_cast<char>(carried.keep_if_empty);
    for (const Variant& v : c.variants)
      all(v.outputs.omitted, v.shown, v.plain.extensions, v.counting.extensions);
    return container_.finish(index_);
  }

 private:
  template <typename... Values>
  void all(const Values&... values) {
    (put(values), ...);
  }

  // Numbers and containers.

  void put_word(auto value) { index_.append(reinterpret_cast<const char*>(&value), sizeof value); }
  void put(std::integral auto value) { put_word(static_cast<std::int64_t>(value)); }
  void put(double value) { put_word(value); }

  template <typename Tag>
  static int tag(Tag value) {
    return static_cast<int>(value);
  }

  template <typename T, std::size_t kCount>
  static std::ptrdiff_t position(T value, const std::array<T, kCount>& table) {
    const auto found = std::ranges::find(table, value);
    if (found == table.end()) bug("the bundle's format lacks the enumerator {}", static_cast<int>(value));
    return found - table.begin();
  }

  void put(const std::string& text) {
    put(text.size());
    index_ += text;
  }

  void put(const std::ranges::sized_range auto& list) {
    put(std::ranges::size(list));
    for (const auto& item : list) put(item);
  }

  void put(const std::map<int, int>& table) {
    put(std::views::keys(table));
    for (const int value : std::views::values(table)) put(value);
  }

  template <typename T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }

  // Tensors and sizes.

  void put(DType dtype) { put(position(dtype, tags::kDTypes)); }
  void put(const Tensor& t) { all(t.dtype(), t.shape(), container_.add(t.unpacked())); }
  void put(const Symbol& s) { all(s.id, s.nonnegative); }
  void put(const Dim::Atom& a) { all(position(a.kind, tags::kAtoms), a.symbol, a.lhs, a.rhs); }
  void put(const Dim::Term& t) { all(t.coefficient, t.factors); }
  void put(const Dim& d) { all(d.offset(), d.terms()); }
  void put(const TensorType& t) { all(t.dtype, t.shape); }
  void put(const Condition& c) { all(c.value, position(c.relation, tags::kRelations)); }
  void put(const Message& m) { all(m.text, m.values); }

  // The outline of the graph.

  void put(const graph::Size& size) {
    match(
        size, [&](std::monostate) { put(tag(SizeTag::Unknown)); },
        [&](std::int64_t number) { all(tag(SizeTag::Number), number); },
        [&](const std::string& name) { all(tag(SizeTag::Name), name); });
  }

  void put(const graph::Attribute& attribute) {
    match(
        attribute, [&](std::int64_t a) { all(tag(AttributeTag::Integer), a); },
        [&](double a) { all(tag(AttributeTag::Real), a); },
        [&](const std::string& a) { all(tag(AttributeTag::Text), a); },
        [&](const Tensor& a) { all(tag(AttributeTag::Tensor), a); },
        [&](const std::vector<std::int64_t>& a) { all(tag(AttributeTag::Integers), a); },
        [&](const std::vector<double>& a) { all(tag(AttributeTag::Reals), a); },
        [&](const std::vector<std::string>& a) { all(tag(AttributeTag::Texts), a); });
  }

  void put(const graph::Node& n) {
    all(n.id, n.name, n.op, n.domain, position(n.control, tags::kControls), n.attributes.size());
    for (const auto& [name, attribute] : n.attributes) put(name);
    for (const auto& [name, attribute] : n.attributes) put(attribute);
  }

  void put(const graph::Value& v) {
    all(v.name, v.type.dtype, v.type.shape, v.type.sequence, v.type.optional, v.constant);
  }
  void put(const graph::Carried& c) { all(c.input, c.output, c.initial); }
  void put(const graph::Graph& g) {
    all(g.name, position(g.dialect, tags::kDialects), g.values, g.body.id, g.body.parameters, g.body.nodes,
        g.body.results, g.output_names, g.state, g.node_count, g.block_count);
  }
  void put(const Region& r) { all(r.name, position(r.kind, tags::kRegions), r.block, r.device, r.nodes); }
  void put(const Control& c) { all(c.name, c.node); }

  // Steps.

  void put(const runtime::Task& t) { all(t.steps, t.successors, t.predecessor_count); }
  void put(const runtime::Assignment& a) { all(a.symbol, a.value); }
  void put(const runtime::Stack& s) { all(s.element, s.result, s.device); }
  void put(const runtime::Block& b) { all(b.steps, b.tasks, b.results, b.assignments, b.releases); }
  void put(const runtime::CallSite& s) { all(s.inputs, s.input_shapes, s.outputs, s.symbols, s.origin); }

  void put(const runtime::Step& step) {
    match(
        step.action, [&](const runtime::Allocate& a) { all(tag(StepTag::Allocate), a.slot, a.device); },
        [&](const runtime::ReuseOrCopy& r) {
          all(tag(r.kept_bytes ? StepTag::Append : StepTag::ReuseOrCopy), r.from, r.to, r.device);
          if (r.kept_bytes) put(*r.kept_bytes);
        },
        [&](const runtime::Launch& l) {
          all(tag(l.gate ? StepTag::GatedLaunch : StepTag::Launch), l.device, l.kernel, l.inputs, l.outputs,
              l.arguments, l.first_fault, l.cycles);
          if (l.gate) put(*l.gate);
        },
        [&](const runtime::Bind& b) { all(tag(StepTag::Bind), b.slot, b.symbols); },
        [&](const runtime::Check& c) {
          all(tag(c.blames_inputs ? StepTag::InputCheck : StepTag::Check), c.condition, c.fault);
        },
        [&](const runtime::Count& c) {
          all(tag(c.times ? StepTag::LateCount : StepTag::Count), c.counter);
          if (c.times) put(*c.times);
        },
        [&](const runtime::Call& c) { all(tag(StepTag::Call), c.routine->name, c.site); },
        [&](const runtime::CustomOp& c) {
          all(tag(StepTag::Call), std::string(tags::kPluginRoutine), c.site);
        },
        [&](const runtime::Branch& b) {
          all(tag(StepTag::Branch), b.predicate, b.on_true, b.on_false, b.results);
        },
        [&](const runtime::Loop& l) {
          const StepTag plain = l.first_releases.empty() ? StepTag::Loop : StepTag::ReleasingLoop;
          const StepTag kind = l.gate ? StepTag::GatedLoop : plain;
          all(tag(kind), l.iteration, l.trips, l.first_predicate, l.next_predicate, l.first_assignments,
              l.initial, l.parameters, l.results, l.stacks, l.body);
          if (kind != StepTag::Loop) put(l.first_releases);
          if (l.gate) put(*l.gate);
        },
        [&](const runtime::Native& n) {
          all(tag(StepTag::SizedNative), n.function, n.inputs, n.outputs, n.read_symbols, n.written_symbols,
              n.cycles, n.tasks, n.scratch_bytes);
        });
    all(step.origin, step.releases);
  }

  // Kernels and programs.

  void put(const runtime::KernelNote& n) { all(n.loops, n.operations); }
  void put(const runtime::HostKernel& k) { all(k.tasks, k.note); }
  void put(const runtime::DevicePass& p) { all(p.name, p.group_size, p.groups, p.buffers, p.written); }
  void put(const runtime::DeviceMatrices& m) {
    all(m.buffer, m.dtype, m.offset, m.pitch, m.stride, m.by_columns);
  }
  void put(const runtime::DeviceProduct& p) {
    all(p.batch, p.rows, p.columns, p.terms, p.left, p.right, p.result);
  }
  void put(const runtime::DeviceMethod& m) { all(m.applies, m.scratch, m.product, m.passes); }
  void put(const runtime::DeviceKernel& k) { all(k.methods, k.can_fault, k.note); }
  void put(const runtime::DeviceCode& c) { all(c.device, c.source, c.binaries, c.kernels); }
  void put(const runtime::SlotInfo& s) { all(s.name, s.dtype, s.shape, s.bytes, s.constant, s.offset); }
  void put(const runtime::Program& p) {
    all(p.slots, p.parameters, p.body, p.result_shapes, p.symbol_count, p.counter_count, p.arena_bytes,
        p.faults, p.host_kernels, p.device_kernels, p.natives.size(), p.host_objects, p.device_code);
  }
  void put(const Variant& v) { all(v.inputs, v.symbol_count, v.guards, v.plain.program, v.counting.program); }
  void put(const runtime::HostExtension& e) { all(e.processor, e.objects, e.tasks); }

  ContainerWriter container_;
  std::string index_;
};

}  // namespace

std::string serialize(const Contents& contents) { return Writer().finish(contents); }

}  // namespace cleave::bundle
