#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "bundle/contents.h"

/// The numbers and names by which a bundle's index stores a choice. Released files hold them, so they never
/// change.
namespace cleave::bundle::tags {

// An enumerator is stored as its position in its table.
inline constexpr std::array kDTypes{
    DType::Bool,   DType::I8,       DType::I16,    DType::I32,      DType::I64,   DType::U8,
    DType::U16,    DType::U32,      DType::U64,    DType::F16,      DType::BF16,  DType::F32,
    DType::F64,    DType::I2,       DType::U2,     DType::I4,       DType::U4,    DType::F4E2M1,
    DType::F8E4M3, DType::F8E4M3UZ, DType::F8E5M2, DType::F8E5M2UZ, DType::F8E8M0};
inline constexpr std::array kAtoms{Dim::Atom::Kind::Symbol, Dim::Atom::Kind::FloorDiv, Dim::Atom::Kind::Min,
                                   Dim::Atom::Kind::Max};
inline constexpr std::array kRelations{Condition::Relation::Zero, Condition::Relation::NonZero,
                                       Condition::Relation::NonNegative};
inline constexpr std::array kDialects{graph::Dialect::Onnx, graph::Dialect::Relay, graph::Dialect::Relax,
                                      graph::Dialect::Aten};
inline constexpr std::array kControls{graph::Control::None, graph::Control::If, graph::Control::While,
                                      graph::Control::Loop, graph::Control::Scan};
inline constexpr std::array kRegions{partition::Kind::Entry,        partition::Kind::Condition,
                                     partition::Kind::Branch,       partition::Kind::Body,
                                     partition::Kind::Continuation, partition::Kind::Init};

enum class SizeTag : std::uint8_t { Unknown, Number, Name };
enum class AttributeTag : std::uint8_t { Integer, Real, Text, Tensor, Integers, Reals, Texts };
enum class StepTag : std::uint8_t {
  Allocate,
  ReuseOrCopy,
  Launch,
  Bind,
  Check,
  Count,
  Call,
  Branch,
  Loop,
  Native,
  /// Version 1 lacks the rest. This is a Check that blames the inputs.
  InputCheck,
  /// This is a Native whose counts are sizes, and that has scratch memory.
  SizedNative,
  /// This is a ReuseOrCopy that appends.
  Append,
  /// This is a Loop that releases some of its initial values at its start.
  ReleasingLoop,
  /// These three are a Launch, a Count and a ReleasingLoop, each followed by its gate or its `times`.
  GatedLaunch,
  LateCount,
  GatedLoop
};

/// A custom op is stored as a call of a routine with this name. The step's origin is the op's node.
constexpr std::string_view kPluginRoutine = "plugin";

}  // namespace cleave::bundle::tags
