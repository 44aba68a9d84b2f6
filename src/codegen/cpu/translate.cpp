#include "codegen/cpu/translate.h"

#include <algorithm>
#include <bit>

namespace cleave::codegen::cpu {
namespace {

/// A shuffle of bytes picks among this many.
constexpr int kShuffledBytes = 16;

/// Shuffles each piece of the table by the codes' low bits, and chooses among the pieces by their high ones.
Val pick_among(Pointer table, int first, int size, int piece, Val codes) {
  Code& code = *codes.code;
  if (size == piece) {
    return code.permute(code.load(table, code.integer(first), piece),
                        codes.type == DType::I32 ? codes : codes & codes.like(piece - 1));
  }
  const int half = size / 2;
  const Val low = pick_among(table, first, half, piece, codes);
  const Val high = pick_among(table, first + half, half, piece, codes);
  // x86 blends by the sign.
  const auto shift = static_cast<int>(8 * size_of(codes.type)) - std::bit_width<unsigned>(half);
  return select((codes << codes.like(shift)) < codes.like(0), high, low);
}

}  // namespace

bool translates_in_registers(const Target& target, DType type) {
  // Every processor with dot instructions can shuffle bytes. Shuffling floats needs AVX2 or AVX-512, which
  // are the only ones whose dot instructions take 32 bytes or more.
  return target.dot != Dot::None && (type != DType::F32 || target.dot_bytes >= 32);
}

Val translate(Pointer table, int size, Val codes) {
  constexpr int kFewestShuffled = 4;
  Code& code = *codes.code;
  if (codes.lanes < kFewestShuffled)
    return code.load(table, code.cast(code.cast(codes, DType::U8), DType::I64));
  const bool of_floats = table.element == DType::F32;
  const int widest = code.target().dot_bytes / (of_floats ? 4 : 1);
  const int piece = of_floats ? widest : kShuffledBytes;
  codes = code.cast(codes, of_floats ? DType::I32 : DType::I8);
  Val result;
  for (int first = 0; first < codes.lanes; first += widest) {
    const int count = std::min(widest, codes.lanes - first);
    const int lanes = std::max(static_cast<int>(std::bit_ceil<unsigned>(count)), piece);
    Val part = code.slice(codes, first, count);
    if (count < lanes) part = code.concat(part, code.splat(part.like(0), lanes - count));
    part = code.slice(pick_among(table, 0, size, piece, part), 0, count);
    result = result ? code.concat(result, part) : part;
  }
  return result;
}

}  // namespace cleave::codegen::cpu
