#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "runtime/homes.h"

namespace cleave::codegen::gpu {

/// Says where a program's values are made and read, as it was when this was built.
class Whereabouts {
 public:
  explicit Whereabouts(const runtime::Program& program);

  /// The one device, other than the host, that may have made the slot's value.
  std::optional<runtime::DeviceId> maker_of(runtime::Slot slot) const;
  bool is_only_on_host(runtime::Slot slot) const;
  /// Whether the device can be given the operands of both arms of a Branch at little cost. Nothing but a few
  /// weights may be copied for an arm that is not taken. The slots in `inner` are there in any case.
  bool has_operands(const runtime::Step& branch, runtime::DeviceId device,
                    const std::set<runtime::Slot>& inner = {}) const;

 private:
  const runtime::Program& program_;
  runtime::Homes homes_;
  /// The kernels that read a slot on a device. Each launch has one of its own.
  std::map<std::pair<runtime::Slot, runtime::DeviceId>, std::set<int>> readers_;
};

/// Whether any step inside this one counts its runs.
bool counts_runs(const runtime::Step& control);

/// Adds a slot that holds one integer or Bool.
runtime::Slot add_scalar(runtime::Program& program, std::string name, DType dtype,
                         std::optional<std::int64_t> constant = std::nullopt);

}  // namespace cleave::codegen::gpu
