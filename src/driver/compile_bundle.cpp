#include "driver/compile_bundle.h"

#include <utility>

#include "compile/bundle.h"
#include "driver/planning.h"
#include "driver/strings.h"
#include "graph/verify.h"
#include "runtime/custom_ops/custom_ops.h"
#include "session/iterate/loop_probe.h"
#include "support/error.h"

namespace cleave::driver {

CompiledBundle compile_bundle(const Model& model, const session::SessionOptions& options,
                              compile::BundleOptions wanted) {
  runtime::Plugins plugins(options.plugins);
  CompiledBundle compiled{
      .plan = plan_without_types(with_byte_axes(model), session::plan_options_of(options), plugins)};
  located(model.path.string(), [&] {
    graph::require_constants(*model.graph);
    runtime::CustomOps ops(plugins);
    refuse_string_readers(model, *model.graph, {.custom_ops = &ops});
    if (session::has_loop_value(*compiled.plan.graph, "token")) wanted.loop_values.emplace_back("token");
    bundle::Contents contents = compile::to_bundle(compiled.plan, options, wanted, plugins);
    compiled.processor = contents.processor;
    compiled.variant_count = contents.variants.size();
    compiled.bytes = serialize(contents);
  });
  return compiled;
}

}  // namespace cleave::driver
