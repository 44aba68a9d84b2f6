#include "compile/pipeline.h"

#include <map>

#include "compile/harness.h"
#include "compile/stages.h"
#include "testing/failure.h"

namespace cleave::fixtures {
namespace {

/// Gives the listings of the passes, by file name.
std::map<std::string, std::string> listings_of(
    const Sketch& sketch, const codegen::cpu::Target& target = codegen::cpu::host_target()) {
  std::map<std::string, std::string> texts;
  const auto keep = [&](const std::string& name, std::string text) {
    if (name.ends_with(".ir")) texts[name] = std::move(text);
  };
  runtime::Workers workers(1);
  compile::generate(sketch.function, target, {}, workers, {.listing = keep});
  return texts;
}

TEST(Pipeline, ListsEveryStep) {
  Sketch sketch;
  const ir::Expr product =
      matmul(matmul(sketch.input({8, 16}), sketch.weights({16, 32})), sketch.weights({32, 32}));
  sketch.finish(if_else(
      sketch.input({}, DType::Bool), [&] { return ir::Exprs{product + product}; },
      [&] { return ir::Exprs{product}; }));
  const auto texts = listings_of(sketch);
  EXPECT_EQ(texts.size(), 23);
  EXPECT_TRUE(mentions(texts.at("13-fusion.ir"), {"branch on", "launch kernel 0(", "\nkernel 0\n"}));
  EXPECT_TRUE(mentions(texts.at("16-scheduling.ir"), {"packed tiles of"}));
  EXPECT_TRUE(mentions(texts.at("18-extracting-natives.ir"),
                       {": native 0(", "\nnative 0\nbranch on", "\nkernel 2\n"}));
  EXPECT_TRUE(mentions(texts.at("21-planning-lifetimes.ir"), {"; release %"}));
  EXPECT_TRUE(mentions(texts.at("22-planning-memory.ir"), {"arena %"}));
}

TEST(Pipeline, SchedulesByTheFiguresOfItsTarget) {
  Sketch sketch;
  const ir::Expr rows = sketch.input({8, 64});
  sketch.finish({matmul(rows, sketch.weights({64, 64}))});
  codegen::cpu::Target target = codegen::cpu::host_target();
  EXPECT_FALSE(mentions(listings_of(sketch, target).at("16-scheduling.ir"), {"prefetched"}));
  target.processor.l2_cache_bytes = 16 << 10;
  EXPECT_TRUE(mentions(listings_of(sketch, target).at("16-scheduling.ir"), {"prefetched"}));
}

TEST(Stages, NameThePassThatBrokeAKernelOrItsLaunch) {
  Sketch sketch;
  const ir::Expr x = sketch.input({4});
  sketch.finish({x + x});
  const auto finds = [&](std::string_view breach, void (*damage)(passes::Assembly&)) {
    passes::Assembly assembly = sketch.assembly();
    damage(assembly);
    return reports_a_bug([&] { compile::Stages().after("damage", assembly); },
                         {"after damage: step 1: kernel 0: ", breach});
  };
  EXPECT_TRUE(finds("b0 is not an output", [](passes::Assembly& a) { a.kernels[0].stores[0].buffer = 0; }));
  EXPECT_TRUE(finds("only 0 kernels", [](passes::Assembly& a) { a.kernels.clear(); }));
  EXPECT_TRUE(
      finds("b1 is int32, but is given", [](passes::Assembly& a) { a.kernels[0].buffers[1] = DType::I32; }));
  EXPECT_TRUE(finds("its 1 faults", [](passes::Assembly& a) { a.kernels[0].fault_count = 1; }));
  EXPECT_TRUE(finds("1 arguments, but takes 1, 1 and 0", [](passes::Assembly& a) {
    a.program.body.steps[1].as<runtime::Launch>()->arguments = {7};
  }));
}

}  // namespace
}  // namespace cleave::fixtures
