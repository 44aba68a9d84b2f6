#include "codegen/cpu/emit.h"

#include <array>

#include "codegen/cpu/depthwise.h"
#include "codegen/cpu/tiles/tiles.h"
#include "codegen/cpu/transpose.h"

namespace cleave::codegen::cpu {
namespace {

class NestEmitter {
 public:
  NestEmitter(Code& code, const kernel::Kernel& kernel, const Nest& nest, const Operands& operands)
      : code_(code),
        kernel_(kernel),
        axes_(kernel.axes),
        nest_(nest),
        operands_(operands),
        evaluator_(code, kernel, operands, nest.lanes, nest.wide_lanes) {}

  void emit() {
    Scope outermost = evaluator_.outermost_scope();
    evaluator_.hoist(outermost);
    if (axes_.empty()) return evaluator_.store_all(outermost);
    const Val extent = evaluator_.number(axes_.back().extent, outermost);
    code_.loop(operands_.begin, operands_.end, 1, [&](Val task) {
      Scope scope = outermost;
      Val begin = code_.integer(0);
      Val end = extent;
      if (nest_.chunk != 0) {
        const Val chunks = evaluator_.number(ceil_div(axes_.back().extent, nest_.chunk), scope);
        begin = (nest_.task_axes == 0 ? task : task % chunks) * code_.integer(nest_.chunk);
        end = smaller(begin + code_.integer(nest_.chunk), extent);
        task = task / chunks;
      }
      scope.bind_flat(axes_.first(nest_.task_axes), task);
      emit_loops(axes_.subspan(nest_.task_axes), scope, begin, end);
    });
  }

 private:
  /// The last axis runs from `begin` to `end`, and the others over their extents.
  void emit_loops(std::span<const kernel::Axis> axes, Scope& scope, Val begin, Val end) {
    evaluator_.hoist(scope);
    const kernel::Axis& axis = axes.front();
    if (nest_.dots && axes.size() == 2) {
      evaluator_.for_each_vector(axes.back(), begin, end, scope, [&](Scope& channels) {
        emit_depthwise_line(code_, kernel_, nest_, evaluator_, channels);
      });
    } else if (axes.size() > 1) {
      code_.loop(code_.integer(0), evaluator_.number(axis.extent, scope), 1, [&](Val index) {
        Scope inner = scope.with(axis.index, index);
        emit_loops(axes.subspan(1), inner, begin, end);
      });
    } else if (nest_.in_vectors) {
      evaluator_.for_each_vector(axis, begin, end, scope, [&](Scope& inner) {
        inner.reduces_lane_by_lane = nest_.reduces_lane_by_lane;
        evaluator_.store_all(inner);
      });
    } else {
      code_.loop(begin, end, 1, [&](Val index) {
        Scope inner = scope.with(axis.index, index);
        evaluator_.store_all(inner);
      });
    }
  }

  Code& code_;
  const kernel::Kernel& kernel_;
  std::span<const kernel::Axis> axes_;
  const Nest& nest_;
  const Operands& operands_;
  Evaluator evaluator_;
};

}  // namespace

void emit_tasks(Code& code, const Schedule& schedule, const Operands& operands) {
  if (const auto* tiling = std::get_if<Tiling>(&schedule.shape))
    return emit_tiles(code, schedule.kernel, *tiling, operands);
  if (const auto* transpose = std::get_if<TransposeTiling>(&schedule.shape))
    return emit_transposes(code, schedule.kernel, *transpose, operands);
  NestEmitter(code, schedule.kernel, std::get<Nest>(schedule.shape), operands).emit();
}

void emit_kernel(Code& code, const Schedule& schedule, const std::string& name) {
  code.begin_function(
      name, std::array{Parameter::Pointer, Parameter::Pointer, Parameter::Integer, Parameter::Integer});
  Operands operands{.begin = code.integer_argument(2),
                    .end = code.integer_argument(3),
                    .status = code.variable(code.integer(0, DType::I32))};
  if (schedule.tasks == 1) {
    operands.begin = code.integer(0);
    operands.end = code.integer(1);
  }
  for (int i = 0; i < std::ssize(schedule.kernel.buffers); ++i) {
    operands.buffers.push_back(
        code.load_pointer(code.pointer_argument(0, DType::U8), i, schedule.kernel.buffers[i]));
  }
  for (int i = 0; i < schedule.kernel.parameter_count; ++i) {
    operands.arguments.push_back(code.load(code.pointer_argument(1, DType::I64), code.integer(i)));
  }
  emit_tasks(code, schedule, operands);
  code.end_function(operands.status.get());
}

}  // namespace cleave::codegen::cpu
