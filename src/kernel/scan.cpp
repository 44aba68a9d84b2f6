// A sum is that of the earlier terms of its own block, plus that of all the earlier blocks. The latter comes
// from a scan of the blocks' totals. Its stages are empty, and are not launched, where there is one block.

#include "kernel/scan.h"

namespace cleave::kernel {
namespace {

using ir::ScalarOp;

constexpr std::int64_t kBlock = 64;
/// The last level is one block, however long. Up to 2^30 terms, it is no more work than the first.
constexpr int kScanLevels = 3;

struct ScanPoint {
  std::vector<Axis> axes;
  Dim outer;
  Dim along;
  Dim inner;
};

class ScanWriter {
 public:
  ScanWriter(Workbench& bench, const Scan& scan)
      : bench_(bench), scan_(scan), type_(compute_type(bench.kernel.buffers[scan.sums])) {}

  void write(int levels) {
    const Dim earlier_blocks = levels == 1 ? 0 : floor_div(max(scan_.length - 1, 0), kBlock);
    const ScanPoint at = add_point(scan_.length);
    const Dim block = earlier_blocks == 0
                          ? 0
                          : bench_.lookup(bench_.index(floor_div(at.along, kBlock)), earlier_blocks + 1);

    std::vector<Axis> steps;
    const Dim other =
        (block * kBlock) + bench_.add_loop(steps, levels == 1 ? scan_.length : min(scan_.length, kBlock));
    const ExprId counts = bench_.less(other, at.along + (scan_.exclusive ? 0 : 1));
    ExprId sum = bench_.sum(steps, or_zero(counts, term(at, min(other, scan_.length - 1))));

    if (earlier_blocks != 0) {
      const int carries = scan_totals(earlier_blocks, levels - 1);
      // A loop of one step or none keeps an empty buffer from being read.
      std::vector<Axis> once;
      const Dim before = max(block - 1, 0) + bench_.add_loop(once, min(earlier_blocks, 1));
      const ExprId carry = bench_.load(carries, offset(at, before, earlier_blocks));
      sum = bench_.apply(ScalarOp::Add, {bench_.sum(once, or_zero(bench_.less(0, block), carry)), sum});
    }
    bench_.add_stage(at.axes, {{scan_.sums, place(at, at.along), sum}});
  }

 private:
  ScanPoint add_point(const Dim& length) {
    ScanPoint at;
    at.outer = bench_.add_loop(at.axes, scan_.outer);
    at.along = bench_.add_loop(at.axes, length);
    at.inner = bench_.add_loop(at.axes, scan_.inner);
    return at;
  }

  Dim offset(const ScanPoint& at, const Dim& along, const Dim& length) const {
    return (((at.outer * length) + along) * scan_.inner) + at.inner;
  }

  Dim place(const ScanPoint& at, const Dim& along) const {
    return offset(at, scan_.backwards ? scan_.length - 1 - along : along, scan_.length);
  }

  ExprId term(const ScanPoint& at, const Dim& along) {
    return bench_.cast(bench_.load(scan_.terms, place(at, along)), type_);
  }

  ExprId or_zero(ExprId condition, ExprId value) {
    return bench_.apply(ScalarOp::Select, {condition, value, bench_.add({type_, Literal{}})});
  }

  /// Gives a buffer with the running sums of the totals of the first `count` blocks.
  int scan_totals(const Dim& count, int levels) {
    const int totals = bench_.add_scratch(type_, scan_.outer * count * scan_.inner);
    const int carries = bench_.add_scratch(type_, scan_.outer * count * scan_.inner);
    const ScanPoint at = add_point(count);
    const Axis step = bench_.add_axis(kBlock);
    const ExprId total = bench_.sum({step}, term(at, (at.along * kBlock) + step.index));
    bench_.add_stage(at.axes, {{totals, offset(at, at.along, count), total}});
    ScanWriter(bench_, {totals, carries, scan_.outer, count, scan_.inner}).write(levels);
    return carries;
  }

  Workbench& bench_;
  Scan scan_;
  DType type_;
};

}  // namespace

void add_scan(Workbench& bench, const Scan& scan) { ScanWriter(bench, scan).write(kScanLevels); }

}  // namespace cleave::kernel
