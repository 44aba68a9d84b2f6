#include "codegen/cpu/llvm/code.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "codegen/cpu/llvm/definitions.h"
#include "support/error.h"

namespace cleave::codegen::cpu {

using ir::ScalarOp;
namespace intrinsic = llvm::Intrinsic;

struct Code::State {
  State(Code& owner, llvm::Module& into, const Target& processor)
      : code(owner), module(into), target(processor), ir(into.getContext()) {}

  llvm::Type* widen(llvm::Type* scalar, int lanes) {
    return lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, lanes);
  }

  llvm::Type* type_of(DType type, int lanes = 1) {
    if (type == DType::F32) return widen(ir.getFloatTy(), lanes);
    if (type == DType::F64) return widen(ir.getDoubleTy(), lanes);
    return widen(ir.getIntNTy(type == DType::Bool ? 1 : 8 * size_of(type)), lanes);
  }

  Val wrap(llvm::Value* raw, DType type) {
    const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(raw->getType());
    return {&code, raw, type, vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1};
  }

  llvm::BasicBlock* add_block() { return llvm::BasicBlock::Create(ir.getContext(), "", function); }

  llvm::AllocaInst* add_local(llvm::Type* type) {
    llvm::BasicBlock& entry = function->getEntryBlock();
    return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  }

  llvm::Value* float_op(ScalarOp op, llvm::Value* a, llvm::Value* b) {
    switch (op) {
      case ScalarOp::Add: return ir.CreateFAdd(a, b);
      case ScalarOp::Sub: return ir.CreateFSub(a, b);
      case ScalarOp::Mul: return ir.CreateFMul(a, b);
      case ScalarOp::Div: return ir.CreateFDiv(a, b);
      case ScalarOp::Rem: return ir.CreateFRem(a, b);
      case ScalarOp::Equal: return ir.CreateFCmpOEQ(a, b);
      case ScalarOp::Less: return ir.CreateFCmpOLT(a, b);
      case ScalarOp::LessEqual: return ir.CreateFCmpOLE(a, b);
      default: bug("{} is no machine operation on floats", name_of(op));
    }
  }

  llvm::Value* integer_op(ScalarOp op, bool is_signed, llvm::Value* a, llvm::Value* b) {
    switch (op) {
      case ScalarOp::Add: return ir.CreateAdd(a, b);
      case ScalarOp::Sub: return ir.CreateSub(a, b);
      case ScalarOp::Mul: return ir.CreateMul(a, b);
      case ScalarOp::Div: return is_signed ? ir.CreateSDiv(a, b) : ir.CreateUDiv(a, b);
      case ScalarOp::Rem: return is_signed ? ir.CreateSRem(a, b) : ir.CreateURem(a, b);
      case ScalarOp::And: return ir.CreateAnd(a, b);
      case ScalarOp::Or: return ir.CreateOr(a, b);
      case ScalarOp::Xor: return ir.CreateXor(a, b);
      case ScalarOp::ShiftLeft: return ir.CreateShl(a, b);
      case ScalarOp::ShiftRight: return is_signed ? ir.CreateAShr(a, b) : ir.CreateLShr(a, b);
      case ScalarOp::Equal: return ir.CreateICmpEQ(a, b);
      case ScalarOp::Less: return is_signed ? ir.CreateICmpSLT(a, b) : ir.CreateICmpULT(a, b);
      case ScalarOp::LessEqual: return is_signed ? ir.CreateICmpSLE(a, b) : ir.CreateICmpULE(a, b);
      default: bug("{} is no machine operation on integers", name_of(op));
    }
  }

  llvm::Value* float_to_integer(Val a, DType type) {
    llvm::Type* to = type_of(type, a.lanes);
    if (size_of(type) > 2)
      return ir.CreateIntrinsic(to, is_signed_integer(type) ? intrinsic::fptosi_sat : intrinsic::fptoui_sat,
                                {a.raw});
    // LLVM saturates lane by lane. A float holds the bounds of a narrow type exactly, so those can be clamped
    // at once.
    const double count = std::exp2(8 * size_of(type));
    const double lowest = is_signed_integer(type) ? -count / 2 : 0;
    // NaN becomes 0, which `larger` sees to if that is the lowest.
    const Val number = lowest == 0 ? a : code.select(code.is_nan(a), a.like(0), a);
    const Val clamped = smaller(larger(number, a.like(lowest)), a.like(lowest + count - 1));
    return ir.CreateTrunc(ir.CreateFPToSI(clamped.raw, type_of(DType::I32, a.lanes)), to);
  }

  /// The type whose values are the bits that lie in memory.
  static DType bits_of(DType element) {
    return element == DType::Bool ? DType::U8 : compute_type(element) != element ? DType::U16 : element;
  }

  Val from_bits(Val bits, DType element) {
    if (element == DType::Bool) return wrap(ir.CreateTrunc(bits.raw, type_of(element, bits.lanes)), element);
    if (element == DType::BF16)
      return code.reinterpret(code.cast(bits, DType::U32) << code.integer(16, DType::U32), DType::F32);
    if (element != DType::F16) return bits;
    llvm::Value* half = ir.CreateBitCast(bits.raw, widen(ir.getHalfTy(), bits.lanes));
    // Without the fence LLVM moves comparisons back to float16, which most processors do lane by lane.
    llvm::Type* wide = type_of(DType::F32, bits.lanes);
    return wrap(ir.CreateArithmeticFence(ir.CreateFPExt(half, wide), wide), DType::F32);
  }

  Val to_bits(Val value, DType element) {
    if (element == DType::F16) {
      llvm::Value* half = ir.CreateFPTrunc(value.raw, widen(ir.getHalfTy(), value.lanes));
      return wrap(ir.CreateBitCast(half, type_of(DType::U16, value.lanes)), DType::U16);
    }
    if (element != DType::BF16) return code.cast(value, bits_of(element));
    const Val wide = code.reinterpret(value, DType::U32);
    const Val to_even = wide + wide.like(0x7fff) + ((wide >> wide.like(16)) & wide.like(1));
    return code.cast(code.select(code.is_nan(value), wide | wide.like(0x400000), to_even) >> wide.like(16),
                     DType::U16);
  }

  llvm::Value* address(Pointer pointer, Val offset) {
    return ir.CreateGEP(type_of(bits_of(pointer.element)), pointer.raw, offset.raw);
  }

  /// Lanes past the end are left undefined.
  llvm::Value* window(Val a, int first, int lanes) {
    std::vector<int> picks(lanes, -1);
    std::iota(picks.begin(), picks.begin() + std::min(lanes, a.lanes - first), first);
    llvm::Value* vector = a.lanes == 1 ? ir.CreateVectorSplat(1, a.raw) : a.raw;
    return ir.CreateShuffleVector(vector, picks);
  }

  /// Calls an intrinsic. The types of its parameters differ among LLVM's versions, so the operands are cast
  /// to whichever it declares.
  Val call(intrinsic::ID id, llvm::ArrayRef<llvm::Type*> overloads, std::span<const Val> operands,
           DType result_type) {
    llvm::FunctionType* type = intrinsic::getType(ir.getContext(), id, overloads);
    std::vector<llvm::Value*> arguments;
    for (const Val operand : operands)
      arguments.push_back(ir.CreateBitCast(operand.raw, type->getParamType(arguments.size())));
    return wrap(
        ir.CreateCall(module.getOrInsertFunction(intrinsic::getName(id, overloads, &module, type), type),
                      arguments),
        result_type);
  }

  /// Calls the one of x86's intrinsics for registers of 16, 32 and 64 bytes that the operands fill.
  Val call_x86(std::array<intrinsic::ID, 3> ids, std::span<const Val> operands, DType result_type) {
    return call(ids.at(operands[0].lanes * size_of(operands[0].type) / 32), {}, operands, result_type);
  }

  /// Applies a dot instruction to each of the widest registers that the vectors fill.
  Val by_register(std::span<const Val> operands, FunctionRef<Val(std::span<const Val>)> instruction) {
    const auto total = static_cast<int>(operands[0].lanes * size_of(operands[0].type));
    const int bytes = std::min(total, target.dot_bytes);
    Val result;
    for (int first = 0; first < total; first += bytes) {
      std::vector<Val> registers;
      for (const Val operand : operands) {
        const auto size = static_cast<int>(size_of(operand.type));
        registers.push_back(code.slice(operand, first / size, bytes / size));
      }
      const Val part = instruction(registers);
      result = result ? code.concat(result, part) : part;
    }
    return result;
  }

  Code& code;
  llvm::Module& module;
  const Target& target;
  llvm::IRBuilder<> ir;
  llvm::Function* function = nullptr;
};

Val Val::like(double number) const {
  return is_float(type) ? code->real(number, type) : code->integer(static_cast<std::int64_t>(number), type);
}

std::optional<std::int64_t> Val::constant() const {
  const auto* integer = llvm::dyn_cast<llvm::ConstantInt>(raw);
  if (integer == nullptr) return std::nullopt;
  return is_signed_integer(type) ? integer->getSExtValue()
                                 : static_cast<std::int64_t>(integer->getZExtValue());
}

Val Variable::get() const {
  Code::State& state = *initial.code->state_;
  return state.wrap(state.ir.CreateLoad(initial.raw->getType(), place), initial.type);
}

void Variable::set(Val value) const {
  initial.code->state_->ir.CreateStore(initial.code->splat(value, initial.lanes).raw, place);
}

Code::Code(llvm::Module& module, const Target& target)
    : state_(std::make_unique<State>(*this, module, target)) {}
Code::~Code() = default;

const Target& Code::target() const { return state_->target; }

void Code::begin_function(const std::string& name, std::span<const Parameter> parameters) {
  auto& ir = state_->ir;
  std::vector<llvm::Type*> types;
  for (const Parameter parameter : parameters) {
    types.push_back(parameter == Parameter::Pointer ? static_cast<llvm::Type*>(ir.getPtrTy())
                                                    : ir.getInt64Ty());
  }
  state_->function =
      llvm::Function::Create(llvm::FunctionType::get(ir.getInt32Ty(), types, /*isVarArg=*/false),
                             llvm::Function::ExternalLinkage, name, state_->module);
  state_->function->setDoesNotThrow();
  ir.SetInsertPoint(state_->add_block());
}

Val Code::integer_argument(int index) { return state_->wrap(state_->function->getArg(index), DType::I64); }
Pointer Code::pointer_argument(int index, DType element) {
  return {state_->function->getArg(index), element};
}
void Code::end_function(Val status) { state_->ir.CreateRet(status.raw); }

Val Code::forward_to(const std::string& name, std::span<const Val> further) {
  llvm::Function* callee = state_->module.getFunction(name);
  callee->setLinkage(llvm::Function::InternalLinkage);
  std::vector<llvm::Value*> arguments;
  for (llvm::Argument& argument : state_->function->args()) arguments.push_back(&argument);
  for (const Val& argument : further) arguments.push_back(argument.raw);
  return state_->wrap(state_->ir.CreateCall(callee, arguments), DType::I32);
}

void Code::return_with(Val status) {
  state_->ir.CreateRet(status.raw);
  state_->ir.SetInsertPoint(state_->add_block());
}

Val Code::integer(std::int64_t number, DType type) {
  return state_->wrap(state_->ir.CreateTrunc(state_->ir.getInt64(number), state_->type_of(type)), type);
}

Val Code::real(double number, DType type) {
  return state_->wrap(llvm::ConstantFP::get(state_->type_of(type), number), type);
}

Val Code::ramp(int lanes) {
  if (lanes == 1) return integer(0);
  std::vector<std::uint64_t> steps(lanes);
  std::iota(steps.begin(), steps.end(), 0);
  return state_->wrap(llvm::ConstantDataVector::get(state_->ir.getContext(), steps), DType::I64);
}

Val Code::unary(ScalarOp op, Val a) {
  auto& ir = state_->ir;
  const auto call = [&](intrinsic::ID id) {
    return state_->wrap(ir.CreateUnaryIntrinsic(id, a.raw), a.type);
  };
  switch (op) {
    case ScalarOp::Neg:
      return state_->wrap(is_float(a.type) ? ir.CreateFNeg(a.raw) : ir.CreateNeg(a.raw), a.type);
    case ScalarOp::Not: return state_->wrap(ir.CreateNot(a.raw), a.type);
    case ScalarOp::Abs: return is_float(a.type) ? call(intrinsic::fabs) : select(a < a.like(0), -a, a);
    case ScalarOp::Floor: return call(intrinsic::floor);
    case ScalarOp::Ceil: return call(intrinsic::ceil);
    case ScalarOp::Round: return call(intrinsic::nearbyint);
    case ScalarOp::Sqrt: return call(intrinsic::sqrt);
    default: bug("{} is no machine operation", name_of(op));
  }
}

Val Code::binary(ScalarOp op, Val a, Val b) {
  if (a.type != b.type) bug("{} of {} and {}", name_of(op), name_of(a.type), name_of(b.type));
  const int lanes = std::max(a.lanes, b.lanes);
  llvm::Value* x = splat(a, lanes).raw;
  llvm::Value* y = splat(b, lanes).raw;
  llvm::Value* result =
      is_float(a.type) ? state_->float_op(op, x, y) : state_->integer_op(op, is_signed_integer(a.type), x, y);
  return state_->wrap(result, is_comparison(op) ? DType::Bool : a.type);
}

Val Code::select(Val condition, Val on_true, Val on_false) {
  const int lanes = std::max({condition.lanes, on_true.lanes, on_false.lanes});
  llvm::Value* first = splat(on_true, lanes).raw;
  return state_->wrap(state_->ir.CreateSelect(condition.raw, first, splat(on_false, lanes).raw),
                      on_true.type);
}

Val Code::multiply_add(Val a, Val b, Val c) {
  if (!is_float(a.type)) return a * b + c;
  const int lanes = std::max({a.lanes, b.lanes, c.lanes});
  return state_->wrap(
      state_->ir.CreateIntrinsic(state_->type_of(a.type, lanes), intrinsic::fmuladd,
                                 {splat(a, lanes).raw, splat(b, lanes).raw, splat(c, lanes).raw}),
      a.type);
}

std::optional<Val> Code::scale(Val a, Val exponent) {
  constexpr int kLanes = 16;
  constexpr int kCurrentRounding = 4;
  if (!state_->target.has_scalef || a.lanes % kLanes != 0) return std::nullopt;
  auto& ir = state_->ir;
  llvm::Type* vector = state_->type_of(DType::F32, kLanes);
  const llvm::FunctionCallee scalef = state_->module.getOrInsertFunction(
      "llvm.x86.avx512.mask.scalef.ps.512", vector, vector, vector, vector, ir.getInt16Ty(), ir.getInt32Ty());
  Val result;
  for (int first = 0; first < a.lanes; first += kLanes) {
    llvm::Value* part = slice(a, first, kLanes).raw;
    const Val scaled =
        state_->wrap(ir.CreateCall(scalef, {part, slice(exponent, first, kLanes).raw, part,
                                            ir.getInt16(UINT16_MAX), ir.getInt32(kCurrentRounding)}),
                     DType::F32);
    result = result ? concat(result, scaled) : scaled;
  }
  return result;
}

Val Code::dot(Val sums, Val a, Val b) {
  const Dot kind = target().dot;
  return state_->by_register(std::array{sums, a, b}, [&](std::span<const Val> in) {
    if (target().is_emulated)
      return (kind == Dot::Sdot ? definitions::sdot : definitions::vpdpbusd)(in[0], in[1], in[2]);
    if (kind == Dot::Vnni) {
      return state_->call_x86({intrinsic::x86_avx512_vpdpbusd_128, intrinsic::x86_avx512_vpdpbusd_256,
                               intrinsic::x86_avx512_vpdpbusd_512},
                              in, DType::I32);
    }
    return state_->call(kind == Dot::Usdot ? intrinsic::aarch64_neon_usdot : intrinsic::aarch64_neon_sdot,
                        {state_->type_of(DType::I32, 4), state_->type_of(DType::I8, 16)}, in, DType::I32);
  });
}

Val Code::multiply_pairs(Val a, Val b) {
  const bool of_words = a.type == DType::I16;
  return state_->by_register(std::array{a, b}, [&](std::span<const Val> in) {
    if (target().is_emulated) return (of_words ? definitions::pmaddwd : definitions::pmaddubsw)(in[0], in[1]);
    if (of_words) {
      return state_->call_x86(
          {intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd, intrinsic::x86_avx512_pmaddw_d_512},
          in, DType::I32);
    }
    return state_->call_x86({intrinsic::x86_ssse3_pmadd_ub_sw_128, intrinsic::x86_avx2_pmadd_ub_sw,
                             intrinsic::x86_avx512_pmaddubs_w_512},
                            in, DType::I16);
  });
}

Val Code::permute(Val table, Val indices) {
  if (target().is_emulated) {
    const Pointer elements = stack_memory(table.type, table.lanes * size_of(table.type));
    store(elements, integer(0), table);
    return load(elements, cast(indices & indices.like(table.lanes - 1), DType::I64));
  }
  if (table.type == DType::F32) {
    return state_->call(table.lanes == 8 ? intrinsic::x86_avx2_permps : intrinsic::x86_avx512_permvar_sf_512,
                        {}, std::array{table, indices}, table.type);
  }
  if (target().dot == Dot::Sdot || target().dot == Dot::Usdot) {
    return state_->call(intrinsic::aarch64_neon_tbl1, {indices.raw->getType()}, std::array{table, indices},
                        table.type);
  }
  // x86 shuffles each 16 bytes of a register apart from the others.
  while (table.lanes < indices.lanes) table = concat(table, table);
  return state_->call_x86(
      {intrinsic::x86_ssse3_pshuf_b_128, intrinsic::x86_avx2_pshuf_b, intrinsic::x86_avx512_pshuf_b_512},
      std::array{table, indices}, table.type);
}

Val Code::is_nan(Val a) { return state_->wrap(state_->ir.CreateFCmpUNO(a.raw, a.raw), DType::Bool); }

Val Code::cast(Val a, DType type) {
  if (a.type == type) return a;
  if (type == DType::Bool) return ~equal(a, a.like(0));
  auto& ir = state_->ir;
  llvm::Type* to = state_->type_of(type, a.lanes);
  if (is_float(a.type))
    return state_->wrap(is_float(type) ? ir.CreateFPCast(a.raw, to) : state_->float_to_integer(a, type),
                        type);
  const bool is_signed = is_signed_integer(a.type);
  if (is_float(type))
    return state_->wrap(is_signed ? ir.CreateSIToFP(a.raw, to) : ir.CreateUIToFP(a.raw, to), type);
  return state_->wrap(ir.CreateIntCast(a.raw, to, is_signed), type);
}

Val Code::reinterpret(Val a, DType type) {
  const auto lanes = static_cast<int>(a.lanes * size_of(a.type) / size_of(type));
  return state_->wrap(state_->ir.CreateBitCast(a.raw, state_->type_of(type, lanes)), type);
}

Val Code::narrow(Val a, DType storage) {
  if (a.type == DType::F64) {
    // An inexact float32 is the neighbour whose last bit is set, so that it is never a tie.
    const Val nearest = cast(a, DType::F32);
    const Val excess = unary(ScalarOp::Abs, cast(nearest, DType::F64)) - unary(ScalarOp::Abs, a);
    const Val above = cast(excess > a.like(0), DType::U32);
    a = reinterpret((reinterpret(nearest, DType::U32) - above) | above | cast(excess < a.like(0), DType::U32),
                    DType::F32);
  }
  return state_->from_bits(state_->to_bits(a, storage), storage);
}

Val Code::call(const std::string& name, std::span<const Val> arguments) {
  const int lanes = std::ranges::max(arguments, {}, &Val::lanes).lanes;
  const DType type = arguments[0].type;
  const std::vector<llvm::Type*> types(arguments.size(), state_->type_of(type));
  const llvm::FunctionCallee callee =
      state_->module.getOrInsertFunction(name, llvm::FunctionType::get(types[0], types, false));
  Val result;
  for (int lane = 0; lane < lanes; ++lane) {
    std::vector<llvm::Value*> scalars;
    for (const Val argument : arguments)
      scalars.push_back(slice(argument, argument.lanes == 1 ? 0 : lane, 1).raw);
    llvm::Value* scalar = state_->ir.CreateCall(callee, scalars);
    result = lane == 0 ? splat(state_->wrap(scalar, type), lanes)
                       : state_->wrap(state_->ir.CreateInsertElement(result.raw, scalar, lane), type);
  }
  return result;
}

Val Code::splat(Val a, int lanes) {
  if (a.lanes == lanes) return a;
  if (a.lanes != 1) bug("vectors of {} and {} lanes meet", a.lanes, lanes);
  return state_->wrap(state_->ir.CreateVectorSplat(lanes, a.raw), a.type);
}

Val Code::slice(Val a, int first, int lanes) {
  if (lanes == a.lanes) return a;
  return state_->wrap(
      lanes == 1 ? state_->ir.CreateExtractElement(a.raw, first) : state_->window(a, first, lanes), a.type);
}

Val Code::concat(Val a, Val b) {
  const int common = std::max(a.lanes, b.lanes);
  std::vector<int> picks(a.lanes + b.lanes);
  std::iota(picks.begin(), picks.begin() + a.lanes, 0);
  std::iota(picks.begin() + a.lanes, picks.end(), common);
  llvm::Value* first = state_->window(a, 0, common);
  return state_->wrap(state_->ir.CreateShuffleVector(first, state_->window(b, 0, common), picks), a.type);
}

Val Code::shuffle(Val a, Val b, std::span<const int> picks) {
  return state_->wrap(
      state_->ir.CreateShuffleVector(a.raw, b.raw, llvm::ArrayRef(picks.data(), picks.size())), a.type);
}

Val Code::any(Val condition) {
  return condition.lanes == 1 ? condition
                              : state_->wrap(state_->ir.CreateOrReduce(condition.raw), DType::Bool);
}

Pointer Code::advance(Pointer pointer, Val elements) {
  return {state_->address(pointer, elements), pointer.element};
}

Pointer Code::load_pointer(Pointer array, int index, DType element) {
  auto& ir = state_->ir;
  return {ir.CreateLoad(ir.getPtrTy(), ir.CreateConstGEP1_64(ir.getPtrTy(), array.raw, index)), element};
}

Pointer Code::stack_memory(DType element, std::int64_t bytes) {
  llvm::AllocaInst* memory = state_->add_local(
      llvm::ArrayType::get(state_->type_of(State::bits_of(element)), bytes / size_of(element)));
  constexpr std::int64_t kLine = 64;
  if (bytes >= kLine) memory->setAlignment(llvm::Align(kLine));
  return {memory, element};
}

Val Code::load(Pointer pointer, Val offset, int lanes) {
  const DType bits = State::bits_of(pointer.element);
  const llvm::Align alignment(size_of(bits));
  llvm::Value* address = state_->address(pointer, offset);
  llvm::Value* loaded = offset.lanes == 1 ? static_cast<llvm::Value*>(state_->ir.CreateAlignedLoad(
                                                state_->type_of(bits, lanes), address, alignment))
                                          : state_->ir.CreateMaskedGather(state_->type_of(bits, offset.lanes),
                                                                          address, alignment);
  return state_->from_bits(state_->wrap(loaded, bits), pointer.element);
}

void Code::store(Pointer pointer, Val offset, Val value) {
  const Val bits = state_->to_bits(value, pointer.element);
  const llvm::Align alignment(size_of(bits.type));
  llvm::Value* address = state_->address(pointer, offset);
  if (offset.lanes == 1) {
    state_->ir.CreateAlignedStore(bits.raw, address, alignment);
  } else {
    state_->ir.CreateMaskedScatter(splat(bits, offset.lanes).raw, address, alignment);
  }
}

Val Code::load_flag(Pointer pointer) {
  llvm::LoadInst* flag = state_->ir.CreateLoad(state_->ir.getInt8Ty(), pointer.raw);
  flag->setAtomic(llvm::AtomicOrdering::Monotonic);
  return cast(state_->wrap(flag, DType::U8), DType::Bool);
}

void Code::copy(Pointer to, Pointer from, Val bytes) {
  const llvm::Align alignment(size_of(to.element));
  state_->ir.CreateMemCpy(to.raw, alignment, from.raw, alignment, bytes.raw);
}

void Code::prefetch(Pointer pointer, Cache level) {
  auto& ir = state_->ir;
  ir.CreateIntrinsic(
      ir.getVoidTy(), intrinsic::prefetch,
      {pointer.raw, /*write=*/ir.getInt32(0), ir.getInt32(static_cast<int>(level)), /*data=*/ir.getInt32(1)});
}

Variable Code::variable(Val initial) {
  const Variable result{initial, state_->add_local(initial.raw->getType())};
  result.set(initial);
  return result;
}

void Code::when(Val condition, FunctionRef<void()> on_true) {
  when(condition, on_true, [] {});
}

void Code::when(Val condition, FunctionRef<void()> on_true, FunctionRef<void()> on_false) {
  if (const auto known = condition.constant()) return *known != 0 ? on_true() : on_false();
  auto& ir = state_->ir;
  llvm::BasicBlock* first = state_->add_block();
  llvm::BasicBlock* second = state_->add_block();
  llvm::BasicBlock* after = state_->add_block();
  ir.CreateCondBr(condition.raw, first, second);
  for (const auto& [block, emit] : {std::pair(first, on_true), std::pair(second, on_false)}) {
    ir.SetInsertPoint(block);
    emit();
    ir.CreateBr(after);
  }
  ir.SetInsertPoint(after);
}

void Code::when_rarely(Val condition, FunctionRef<void()> on_true, FunctionRef<void()> on_false) {
  llvm::BasicBlock* before = state_->ir.GetInsertBlock();
  when(condition, on_true, on_false);
  if (condition.constant()) return;
  before->getTerminator()->setMetadata(llvm::LLVMContext::MD_prof,
                                       llvm::MDBuilder(before->getContext()).createUnlikelyBranchWeights());
}

void Code::repeat(FunctionRef<Val()> body) {
  auto& ir = state_->ir;
  llvm::BasicBlock* top = state_->add_block();
  ir.CreateBr(top);
  ir.SetInsertPoint(top);
  const Val again = body();
  llvm::BasicBlock* after = state_->add_block();
  ir.CreateCondBr(again.raw, top, after);
  ir.SetInsertPoint(after);
}

void Code::loop(Val begin, Val end, std::int64_t step, FunctionRef<void(Val)> body) {
  when(begin < end, [&] {
    if (begin.constant() && end.constant() && *end.constant() - *begin.constant() <= step) return body(begin);
    const Variable index = variable(begin);
    repeat([&] {
      const Val current = index.get();
      body(current);
      const Val next = state_->wrap(state_->ir.CreateNSWAdd(current.raw, integer(step).raw), DType::I64);
      index.set(next);
      return next < end;
    });
  });
}

}  // namespace cleave::codegen::cpu
