#pragma once

#include <string>
#include <vector>

#include "driver/model.h"
#include "runtime/custom_ops/delegate.h"

namespace cleave::driver {

/// Saves a region for another engine to read, in a temporary folder that lasts as long as this object.
class RegionFile {
 public:
  /// `alone` is what `partition::extract` gave for a region of `model`.
  RegionFile(const Model& model, const graph::Graph& alone, const std::string& name, formats::Format format);
  RegionFile(const RegionFile&) = delete;
  RegionFile& operator=(const RegionFile&) = delete;
  ~RegionFile() { remove(); }

  const runtime::DelegatedRegion& region() const { return region_; }

 private:
  void remove() noexcept;

  std::string folder_;
  runtime::DelegatedRegion region_;
};

/// Returns the format in which a fallback gets its regions. That is ONNX whenever the ops are ONNX's.
formats::Format fallback_format(const Model& model);

}  // namespace cleave::driver
