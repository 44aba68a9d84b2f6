// A convolution's patches are gathered as its tiles are loaded, so it is tiled like any other product.

#include <algorithm>
#include <vector>

#include "codegen/gpu/products.h"
#include "codegen/gpu/reduction.h"
#include "codegen/gpu/scalar.h"
#include "codegen/gpu/schedule.h"

namespace cleave::codegen::gpu {
namespace {

using fmt::format;

/// A group is a square of threads.
constexpr int kEdge = 16;
static_assert(kEdge * kEdge == kGroupSize);
/// The float32s in the widest load.
constexpr int kVector = 4;
/// Larger tiles reuse more of what they load, but each multiprocessor of a large GPU should get one.
constexpr double kEnoughTiles = 128;

/// One factor of the product.
struct Side {
  std::string name;
  kernel::Factor factor;
  /// The kernel's axes that only this factor varies with.
  std::vector<kernel::Axis> axes;
  /// The variable that holds a thread's place along this side of the group.
  std::string place;
  /// How many results along this side a thread keeps in registers.
  int share = 1;

  int width() const { return kEdge * share; }
  Dim tiles() const { return ceil_div(extent_of(axes), width()); }
  /// Where a thread's result `i` lies in the tile. Neighbouring threads have neighbouring results.
  std::string position(std::string_view i) const { return format("{} + {} * {}", place, i, kEdge); }
  /// Where the factor of a thread's result `i` lies in shared memory: beside its next, so one load gets
  /// several.
  std::string slot(std::string_view thread, std::string_view i) const {
    const int run = std::min(share, kVector);
    return format("{1} / {2} * {3} + {0} * {2} + {1} % {2}", thread, i, run, run * kEdge);
  }
};

struct Product {
  Side left;
  Side right;
  std::vector<kernel::Axis> batch;
  /// The axes of any blocks come first among the terms.
  std::vector<kernel::Axis> terms;
  std::vector<kernel::Axis> blocks;
  /// The Reduction whose terms the tiles hold, and its type.
  ExprId sum = kernel::kNoExpr;
  DType type = DType::F32;

  /// A long sum has the finished runs in `totals`, and the run at hand in `sums`. So it is with blocks.
  bool has_runs() const {
    return blocks.empty() && kernel::needs_runs(type, extent_of(terms), kernel::kProductRun);
  }
};

/// Doubles the tile's shorter side for as long as enough tiles remain.
void choose_shares(Product& product) {
  // 8 by 8 float32 sums and their factors fit in registers. Sizes that are only guessed do not earn that.
  const bool is_known =
      extent_of(product.left.axes).is_constant() && extent_of(product.right.axes).is_constant();
  const int largest = is_known && size_of(product.type) <= 4 && product.blocks.empty() ? 8 : 4;
  const auto tiles = [](const Side& side) { return likely_volume(side.axes) / side.width(); };
  const auto can_grow = [&](const Side& side) { return side.share < largest && tiles(side) >= 2; };
  while (likely_volume(product.batch) * tiles(product.left) * tiles(product.right) >= 2 * kEnoughTiles) {
    const bool grow_left =
        can_grow(product.left) && (product.left.share < product.right.share || !can_grow(product.right));
    if (!grow_left && !can_grow(product.right)) break;
    (grow_left ? product.left : product.right).share *= 2;
  }
}

/// Shares out one side's tile. `inside` sees a thread's element `i`, which is term `k` of position `across`.
void for_each_element(Body& body, const Side& side, const Body::Inside& inside) {
  const Dim& offset = std::get<kernel::Load>(body.kernel().exprs[side.factor.load].node).offset;
  const bool runs_along_side = offset.coefficient(side.axes.back().index) == Dim(1);
  body.unrolled("i", side.share, [&] {
    body.line("const u32 element = thread + i * {};", kGroupSize);
    // Neighbouring threads read neighbouring elements, whichever way the factor is laid out.
    if (runs_along_side) {
      body.line("const int across = element % {0}, k = element / {0};", side.width());
    } else {
      body.line("const int across = element / {0}, k = element % {0};", kTileDepth);
    }
    inside();
  });
}

/// Reads `kTileDepth` terms of each side into registers, with zeros past the ends.
void fetch_tiles(Body& body, const Product& product, std::string_view first_term) {
  for (const Side* side : {&product.left, &product.right}) {
    const std::string is_inside = format("if (at < {} && term < {})", body.index()(extent_of(side->axes)),
                                         body.index()(extent_of(product.terms)));
    for_each_element(body, *side, [&] {
      body.let("at", format("{}_start + across", side->name));
      body.let("term", format("{} + k", first_term));
      body.line("{}_next[i] = 0;", side->name);
      body.block(is_inside, [&] {
        body.bind(side->axes, "at");
        body.bind(product.terms, "term");
        body.compute(Exprs(&side->factor.value, 1));
        body.line("{}_next[i] = {};", side->name, Body::name(side->factor.value));
      });
    });
  }
}

void publish_tiles(Body& body, const Product& product) {
  for (const Side* side : {&product.left, &product.right}) {
    const std::string slot = side->slot(format("across % {}", kEdge), format("across / {}", kEdge));
    for_each_element(body, *side, [&] { body.line("{0}_tile[k][{1}] = {0}_next[i];", side->name, slot); });
  }
}

void for_each_sum(Body& body, const Product& product, const Body::Inside& inside) {
  body.unrolled("i", product.left.share, [&] { body.unrolled("j", product.right.share, inside); });
}

void multiply_tiles(Body& body, const Product& product) {
  body.unrolled("k", kTileDepth, [&] {
    for (const Side* side : {&product.left, &product.right}) {
      body.line("{} {}[{}];", type_name(product.type), side->name, side->share);
      body.unrolled("i", side->share, [&] {
        body.line("{0}[i] = {0}_tile[k][{1}];", side->name, side->slot(side->place, "i"));
      });
    }
    for_each_sum(body, product, [&] {
      body.line("sums[i][j] = {};",
                multiply_add(body.spelling(), product.type, "left[i]", "right[j]", "sums[i][j]"));
    });
  });
}

/// Adds what the kernel makes of the sums of `block` to the totals. Results past the edges repeat the last
/// row or column, so that no test keeps the compiler from sharing the loads of the scales.
void end_block(Body& body, const Product& product) {
  const ExprId term = body.kernel().exprs[body.kernel().product].as<kernel::Reduction>()->operand;
  const auto bind = [&](const Side& side, std::string_view i) {
    const std::string last = body.index()(extent_of(side.axes) - 1);
    body.let(side.name + "_at", format("{}_start + {}", side.name, side.position(i)));
    body.let(side.name + "_within", format("{0}_at < {1} ? {0}_at : {1}", side.name, last));
    body.bind(side.axes, side.name + "_within");
  };
  body.bind(product.blocks, "block");
  for_each_sum(body, product, [&] {
    bind(product.left, "i");
    bind(product.right, "j");
    body.define(product.sum, "sums[i][j]");
    body.compute(Exprs(&term, 1));
    const DType type = body.kernel().exprs[term].type;
    body.line("totals[i][j] = {};",
              arithmetic(body.spelling(), ir::ScalarOp::Add, type, {{"totals[i][j]", Body::name(term)}}));
    body.line("sums[i][j] = 0;");
  });
}

/// The rest of the kernel, on each sum while it is in a register.
void write_tail(Body& body, const Product& product) {
  for_each_sum(body, product, [&] {
    body.let("row", "left_start + " + product.left.position("i"));
    body.let("column", "right_start + " + product.right.position("j"));
    body.block(format("if (row < {} && column < {})", body.index()(extent_of(product.left.axes)),
                      body.index()(extent_of(product.right.axes))),
               [&] {
                 body.bind(product.left.axes, "row");
                 body.bind(product.right.axes, "column");
                 const char* whole = product.blocks.empty() ? "sums[i][j]" : "totals[i][j]";
                 body.define(body.kernel().product, product.has_runs() ? "totals[i][j] + sums[i][j]" : whole);
                 body.compute(body.results());
                 body.store();
               });
  });
}

void write_product(Body& body, const Product& product) {
  const Indexing& index = body.index();
  const Side& left = product.left;
  const Side& right = product.right;
  body.line("const int x = thread % {0}, y = thread / {0};", kEdge);
  body.let("right_start", format("{} * {}", index.remainder("group", index(right.tiles())), right.width()));
  body.let("band", index.quotient("group", index(right.tiles())));
  body.let("left_start", format("{} * {}", index.remainder("band", index(left.tiles())), left.width()));
  body.bind(product.batch, index.quotient("band", index(left.tiles())));

  for (const Side* side : {&left, &right}) {
    // The padding spreads a column over the memory's banks.
    const int pitch = side->width() + std::min(side->share, kVector);
    body.share(product.type,
               format("{}_tile[{}][{}] __attribute__((aligned(16)))", side->name, kTileDepth, pitch));
    body.line("{} {}_next[{}];", type_name(product.type), side->name, side->share);
  }
  const auto declare = [&](std::string_view name, DType type) {
    body.line("{} {}[{}][{}];", type_name(type), name, left.share, right.share);
    for_each_sum(body, product, [&] { body.line("{}[i][j] = 0;", name); });
  };
  declare("sums", product.type);
  if (product.has_runs() || !product.blocks.empty())
    declare("totals", body.kernel().exprs[body.kernel().product].type);
  fetch_tiles(body, product, "0");
  body.loop("first_term", "0", extent_of(product.terms), kTileDepth, [&] {
    publish_tiles(body, product);
    body.barrier();
    // The next tiles are on their way while these are multiplied.
    fetch_tiles(body, product, format("first_term + {}", kTileDepth));
    multiply_tiles(body, product);
    if (product.has_runs()) {
      body.block(format("if ((first_term + {}) % {} == 0)", kTileDepth, kernel::kProductRun), [&] {
        for_each_sum(body, product, [&] { end_run(body, product.type, "totals[i][j]", "sums[i][j]"); });
      });
    }
    if (!product.blocks.empty()) {
      const std::string size = index(extent_of(Axes(product.terms).subspan(product.blocks.size())));
      body.block(format("if ((first_term + {}) % {} == 0)", kTileDepth, size), [&] {
        body.let("block", index.quotient("first_term", size));
        end_block(body, product);
      });
    }
    body.barrier();
  });
  write_tail(body, product);
}

}  // namespace

std::optional<Schedule> schedule_tiles(Body& body) {
  const kernel::Kernel& kernel = body.kernel();
  const std::optional<kernel::Product> factors = tiled_product(kernel);
  if (!factors) return std::nullopt;
  std::vector<kernel::Axis> terms = factors->blocks;
  terms.insert(terms.end(), factors->terms.begin(), factors->terms.end());
  Product product{
      .left = {.name = "left", .factor = factors->left, .axes = factors->rows, .place = "y"},
      .right = {.name = "right", .factor = factors->right, .axes = factors->columns, .place = "x"},
      .batch = factors->batch,
      .terms = terms,
      .blocks = factors->blocks,
      .sum = factors->sum,
      .type = kernel.exprs[factors->sum].type};
  choose_shares(product);
  return Schedule{kGroupSize, extent_of(product.batch) * product.left.tiles() * product.right.tiles(),
                  [&body, product] { write_product(body, product); }};
}

}  // namespace cleave::codegen::gpu
