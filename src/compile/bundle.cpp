#include "compile/bundle.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <utility>

#include "bundle/omit_outputs.h"
#include "compile/general.h"
#include "compile/init.h"
#include "compile/pipeline.h"
#include "graph/verify.h"
#include "lower/lower.h"
#include "lower/prune.h"
#include "plan/profile.h"
#include "runtime/custom_ops/custom_ops.h"
#include "session/iterate/loop_probe.h"
#include "session/select_outputs.h"
#include "support/error.h"
#include "support/text.h"

namespace cleave::compile {
namespace {

/// A file of inputs may still hold one that was pinned, which is then compared with its constant.
constexpr std::int64_t kLargestPinnedInput = 64;

graph::Graph outline_of(const graph::Graph& graph, const runtime::CustomOps& ops) {
  graph::Graph outline{.name = graph.name,
                       .dialect = graph.dialect,
                       .body = {.id = graph.body.id, .nodes = std::vector<graph::Node>(graph.node_count)},
                       .output_names = graph.output_names,
                       .node_count = graph.node_count,
                       .block_count = graph.block_count};
  outline.state = graph.state;
  const auto add = [&](graph::ValueId id) {
    outline.values.push_back({graph.values[id].name, graph.values[id].type});
    return static_cast<graph::ValueId>(outline.values.size() - 1);
  };
  for (const graph::ValueId input : graph.body.parameters) outline.body.parameters.push_back(add(input));
  for (const graph::Value& value : graph.values) {
    if (value.constant && value.constant->byte_size() <= kLargestPinnedInput) outline.values.push_back(value);
  }
  for (const graph::ValueId result : graph.body.results) outline.body.results.push_back(add(result));
  graph::for_each_node(graph.body, [&](const graph::Node& node) {
    graph::Node& bare = outline.body.nodes[node.id];
    bare = {.id = node.id, .name = node.name, .op = node.op, .domain = node.domain, .control = node.control};
    if (ops.find(node) != nullptr) bare.attributes = node.attributes;
  });
  return outline;
}

graph::Graph with_only(graph::Graph graph, const graph::OutputSet& outputs) {
  for (const std::size_t output : std::views::reverse(outputs.omitted)) {
    graph.body.results.erase(graph.body.results.begin() + static_cast<std::ptrdiff_t>(output));
    graph.output_names.erase(graph.output_names.begin() + static_cast<std::ptrdiff_t>(output));
  }
  return graph;
}

/// The output that callers see first, and the state.
graph::OutputSet first_output_of(const graph::Graph& graph) {
  const auto first = std::ranges::find_if(graph.output_names,
                                          [&](const std::string& name) { return !feeds_state(graph, name); });
  return first == graph.output_names.end() ? graph::OutputSet()
                                           : session::select_outputs(graph, {&*first, 1});
}

void add_regions(const plan::Plan& plan, bundle::Contents& contents) {
  for (std::size_t id = 0; const partition::Region& region : plan.partition.regions) {
    contents.regions.push_back({region.name, region.kind, region.block, plan.placements[id++].device});
    for (const graph::Node* node : partition::operations_of(region))
      contents.regions.back().nodes.push_back(node->id);
  }
  partition::for_each_control(plan.partition.main, [&](const partition::Control& control) {
    contents.controls.push_back({control.name, control.node->id});
  });
}

/// Names the `--shape` flags that would fix the size.
[[noreturn]] void ask_for_shapes(const graph::Graph& graph, std::span<const ir::Type> inputs,
                                 const ir::OpenSize& open) {
  const auto is_asked_about = [&](const Dim& size) {
    return size.symbol() && open.size.mentions(*size.symbol());
  };
  std::vector<std::string> flags;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (std::ranges::none_of(inputs[i].shape, is_asked_about)) continue;
    flags.push_back(
        fmt::format("--shape {}={}", graph.values[graph.body.parameters[i]].name,
                    join(inputs[i].shape, "x", [&](const Dim& size) {
                      return size.is_constant() ? to_string(size) : is_asked_about(size) ? "SIZE" : "?";
                    })));
  }
  reject("{} must be known when compiling, but depends on an open size; add {}", open.what, join(flags, " "));
}

class Bundler {
 public:
  Bundler(const plan::Plan& plan, const session::SessionOptions& options, runtime::Plugins& plugins)
      : plan_(plan), options_(options), plugins_(plugins), workers_(options.threads) {
    const plan::Profile profile =
        options.plan.profile ? plan::read_profile(*options.plan.profile) : plan::Profile();
    for (const std::string& device : std::span(plan.devices).subspan(1)) {
      if (plugins.delegate(device))
        unsupported("{} is a delegate, whose regions cannot go in a bundle", device);
      const runtime::Language language = runtime::language_of(device, plugins);
      // Whether the library is there is found when the bundle is opened.
      targets_.emplace_back(codegen::gpu::Target{language, [language](DType factors) {
                                                   return language == runtime::Language::Cuda &&
                                                          factors == DType::F32;
                                                 }});
      const plan::DeviceProfile* described = profile.find(device);
      architectures_.push_back(described != nullptr
                                   ? described->architecture
                                   : plugins.find(device).value_or(runtime::DeviceInfo()).architecture);
    }
  }

  bundle::Contents finish(const BundleOptions& wanted) && {
    const graph::OutputSet kept =
        wanted.outputs.empty() ? graph::OutputSet() : session::select_outputs(*plan_.graph, wanted.outputs);
    std::map<std::string, graph::Probe> probes;
    for (const std::string& name : wanted.loop_values) probes[name] = session::loop_probe(*plan_.graph, name);
    bundle::Contents contents{host_.cpu, plan_.devices, outline_of(with_only(*plan_.graph, kept), *ops_),
                              plan_.node_devices};
    add_regions(plan_, contents);
    // The rest is compiled for the values that `init` gives, so it has to run here.
    const Initialized start = run_init(
        plan_, plan_.graph, {.threads = options_.threads, .timeout = options_.timeout, .custom_ops = ops_});
    if (start.init) {
      contents.init = compile(*start.init, lowering_options(), /*counts=*/true).program;
      contents.init_outputs = start.made;
    }

    const auto graph_for = [&](lower::Options options) {
      options.outputs = kept;
      return kept.omitted.empty() ? *start.rest : with_only(lower::prune(*start.rest, options), kept);
    };
    contents.variants = variants_for_outputs(graph_for(lowering_options()));
    for (const auto& [name, probe] : probes) {
      lower::Options options = lowering_options();
      options.probes = {&probe, 1};
      for (bundle::Variant& variant : variants_of(graph_for(options), options))
        contents.variants.emplace_back(std::move(variant)).shown = name;
    }
    return contents;
  }

 private:
  lower::Options lowering_options() const {
    return {.devices = plan_.node_devices, .peels_loops = true, .custom_ops = ops_.get()};
  }

  /// Most calls ask for all the outputs or for the first. That one gets code of its own, unless the loader
  /// can make such code by removing steps.
  std::vector<bundle::Variant> variants_for_outputs(const graph::Graph& graph) {
    lower::Options options = lowering_options();
    std::vector<bundle::Variant> for_all = variants_of(graph, options);
    options.outputs = first_output_of(graph);
    const auto can_omit_others = [&](const bundle::Variant& variant) {
      runtime::Program program = variant.plain.program;
      return bundle::omit_outputs(program, options.outputs, graph.output_names.size());
    };
    if (std::ranges::all_of(for_all, can_omit_others)) return for_all;
    std::vector<bundle::Variant> variants = variants_of(graph, options);
    std::ranges::move(for_all, std::back_inserter(variants));
    return variants;
  }

  std::vector<bundle::Variant> variants_of(const graph::Graph& graph, const lower::Options& options) {
    std::vector<bundle::Variant> variants;
    for (const Case& each : cases_of(graph, options)) {
      const session::Signature signature = each.signature();
      variants.push_back({signature.inputs, signature.symbol_count, signature.guards,
                          compile(graph, each.options, /*counts=*/false),
                          compile(graph, each.options, /*counts=*/true), options.outputs});
    }
    return variants;
  }

  static std::vector<Case> cases_of(const graph::Graph& graph, lower::Options options) {
    options = for_declared_inputs(graph, std::move(options));
    try {
      return all_cases(graph, options);
    } catch (const ir::OpenSize& open) {
      ask_for_shapes(graph, options.inputs, open);
    }
  }

  bundle::Code compile(const graph::Graph& graph, lower::Options options, bool counts) {
    options.count_blocks = counts;
    std::vector<codegen::cpu::Extension> extensions;
    extensions.reserve(extended_.size());
    for (const codegen::cpu::Target& target : extended_) extensions.push_back({target});
    bundle::Code result{
        generate(lower::lower(graph, options), host_, targets_, workers_, {.extensions = extensions})};
    for (runtime::DeviceCode& code : result.program.device_code)
      code.binaries =
          plugins_.compile_ahead(plan_.devices[code.device], architectures_[code.device], code.source);
    for (codegen::cpu::Extension& extension : extensions) {
      if (!extension.code.objects.empty()) result.extensions.push_back(std::move(extension.code));
    }
    return result;
  }

  const plan::Plan& plan_;
  const session::SessionOptions& options_;
  runtime::Plugins& plugins_;
  std::shared_ptr<runtime::CustomOps> ops_ = std::make_shared<runtime::CustomOps>(plugins_);
  runtime::Workers workers_;
  codegen::cpu::Target host_ = portable_target(codegen::cpu::host_target());
  std::vector<codegen::cpu::Target> extended_ = extended_targets(codegen::cpu::host_target());
  /// These two lists are indexed by device.
  std::vector<std::optional<codegen::gpu::Target>> targets_{std::nullopt};
  std::vector<std::string> architectures_{""};
};

}  // namespace

bundle::Contents to_bundle(const plan::Plan& plan, const session::SessionOptions& options,
                           const BundleOptions& wanted, runtime::Plugins& plugins) {
  return Bundler(plan, options, plugins).finish(wanted);
}

}  // namespace cleave::compile
