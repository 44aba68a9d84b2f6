#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "support/function_ref.h"
#include "tensor/packing.h"
#include "tensor/tensor.h"

namespace cleave {

/// How the elements of a tensor of 8-bit integers are spread.
struct Spread {
  std::int64_t largest_magnitude = 0;
  double mean = 0;
  double deviation = 0;
};

/// The elements of a large constant, held once for all the graphs and programs that use it.
///
/// A weight starts in row-major form. Once its packed forms hold every element, that form is let go. A reader
/// who still wants it gets it rebuilt, so a tensor that stands for a weight behaves like any other, and only
/// the memory depends on how it is read. Any thread may use a weight.
class Weight : public std::enable_shared_from_this<Weight> {
 public:
  /// Smaller constants stay ordinary tensors.
  static constexpr std::int64_t kLeastBytes = 4096;

  explicit Weight(const Tensor& plain);

  /// No other weight of this process has the same number, not even after this one is destroyed.
  std::int64_t number() const;
  /// The number of its elements.
  std::int64_t size() const { return size_; }

  /// The memory that all its forms take now.
  std::int64_t bytes_held();

  /// Returns the row-major elements, which then stay in memory for as long as the weight does.
  std::byte* pin();
  /// Returns them as a vector, which takes memory only while the caller holds it.
  Tensor read();

  /// These are found once.
  Spread spread();
  std::optional<DType> exact_half_type();

  /// Returns the elements in another order, which is made once. The result keeps the weight alive.
  Tensor packed(const Packing& packing);
  /// Returns the forms in which one kind of reader is to find the weight, so that all its programs share
  /// them. No forms mean the row-major one. They are those `proposed`, unless an earlier proposal held every
  /// element.
  std::vector<Packing> agree_on_forms(const std::string& reader, std::vector<Packing> proposed);

  /// Returns what `compute` makes of this weight, which `key` describes in full. While anything holds an
  /// earlier result for that key, it is returned instead. `others` are the other weights that the key names.
  Tensor derive(const std::string& key, FunctionRef<Tensor()> compute, std::span<const Tensor> others = {});

 private:
  struct Lineage;

  Tensor plain_or_rebuilt() const;

  DType dtype_;
  std::int64_t size_;
  std::shared_ptr<Lineage> lineage_;
  std::atomic<std::byte*> pinned_ = nullptr;

  /// Guards the members below.
  std::mutex mutex_;
  std::optional<Tensor> plain_;
  std::optional<Spread> spread_;
  std::optional<std::optional<DType>> exact_half_type_;
  std::vector<std::pair<Packing, Tensor>> forms_;
  std::map<std::string, std::vector<Packing>> agreed_forms_;
};

/// Returns a tensor that stands for a new weight, unless `tensor` is small or one already.
Tensor as_weight(const Tensor& tensor);

/// Calls `Weight::derive` if `source` stands for a weight, and otherwise just computes the result.
Tensor derive(const Tensor& source, const std::string& key, FunctionRef<Tensor()> compute,
              std::span<const Tensor> others = {});

Spread spread_of(const Tensor& bytes);

/// Returns the same elements in a tensor that stands for no weight, without pinning any.
Tensor plain_form(const Tensor& tensor);

}  // namespace cleave
