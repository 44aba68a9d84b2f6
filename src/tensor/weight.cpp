#include "tensor/weight.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>

namespace cleave {
namespace {

std::int64_t next_weight_number() {
  static std::atomic<std::int64_t> count = 0;
  return ++count;
}

}  // namespace

/// The results are held weakly, so the steps of a longer calculation take no memory afterwards. A step that
/// is computed again keeps its number, by which the next step's key names it.
class Weight::Derivations {
 public:
  struct Result {
    std::int64_t number = next_weight_number();
    DType dtype = DType::F32;
    Extents shape;
    std::weak_ptr<Weight> weight;
  };

  std::recursive_mutex mutex;
  std::map<std::string, Result> by_key;
};

Weight::Weight(const Tensor& plain)
    : dtype_(plain.dtype()),
      size_(plain.size()),
      number_(next_weight_number()),
      derivations_(std::make_shared<Derivations>()),
      plain_(plain.reshaped({plain.size()})) {}

Tensor Weight::plain_or_rebuilt() const {
  if (plain_) return *plain_;
  Tensor plain(dtype_, {size_});
  for (const auto& [packing, form] : forms_) unpack(form, packing, plain);
  return plain;
}

std::int64_t Weight::bytes_held() {
  const std::lock_guard guard(mutex_);
  std::int64_t bytes = plain_ ? plain_->byte_size() : 0;
  for (const auto& [packing, form] : forms_) bytes += form.byte_size();
  return bytes;
}

std::byte* Weight::pin() {
  if (std::byte* bytes = pinned_.load(std::memory_order_acquire)) return bytes;
  const std::lock_guard guard(mutex_);
  plain_ = plain_or_rebuilt();
  return pinned_ = plain_->data();
}

Tensor Weight::read() {
  const std::lock_guard guard(mutex_);
  return plain_or_rebuilt();
}

Spread Weight::spread() {
  const std::lock_guard guard(mutex_);
  if (!spread_) spread_ = spread_of(plain_or_rebuilt());
  return *spread_;
}

std::optional<DType> Weight::exact_half_type() {
  const std::lock_guard guard(mutex_);
  if (!exact_half_type_) exact_half_type_.emplace(cleave::exact_half_type(plain_or_rebuilt()));
  return *exact_half_type_;
}

bool Weight::is_all_packed() const {
  if (packs_all(forms_.back().first, size_)) return true;
  std::int64_t packed_size = 0;
  for (const auto& [packing, form] : forms_) packed_size += form.size();
  if (packed_size < size_) return false;
  std::vector<bool> is_packed(size_);
  for (const auto& [packing, form] : forms_) mark_packed(packing, is_packed);
  return std::ranges::find(is_packed, false) == is_packed.end();
}

Tensor Weight::packed(const Packing& packing) {
  const std::lock_guard guard(mutex_);
  auto found = std::ranges::find(forms_, packing, &std::pair<Packing, Tensor>::first);
  if (found == forms_.end()) {
    found = forms_.emplace(forms_.end(), packing, pack(plain_or_rebuilt(), packing));
    if (plain_ && pinned_ == nullptr && is_all_packed()) plain_.reset();
  }
  return {found->second.dtype(), found->second.shape(), {shared_from_this(), found->second.data()}};
}

std::optional<Packing> Weight::only_packing() {
  const std::lock_guard guard(mutex_);
  return plain_ ? std::nullopt : std::optional(forms_.front().first);
}

Tensor Weight::derive(const std::string& key, FunctionRef<Tensor()> compute) {
  const std::lock_guard guard(derivations_->mutex);
  Derivations::Result& known = derivations_->by_key[std::to_string(number_) + " " + key];
  if (auto weight = known.weight.lock())
    return Tensor::of_weight(known.dtype, known.shape, std::move(weight));
  Tensor result = as_weight(plain_form(compute()));
  if (const std::shared_ptr<Weight>& weight = result.weight()) {
    weight->number_ = known.number;
    weight->derivations_ = derivations_;
    known = {known.number, result.dtype(), result.shape(), weight};
  }
  return result;
}

Tensor as_weight(const Tensor& tensor) {
  if (tensor.weight() || tensor.byte_size() < Weight::kLeastBytes) return tensor;
  if (tensor.is_packed())
    return Tensor::from_packed(tensor.dtype(), tensor.shape(), as_weight(tensor.as_bytes()));
  return Tensor::of_weight(tensor.dtype(), tensor.shape(), std::make_shared<Weight>(tensor));
}

Tensor derive(const Tensor& source, const std::string& key, FunctionRef<Tensor()> compute) {
  return source.weight() ? source.weight()->derive(key, compute) : compute();
}

Spread spread_of(const Tensor& bytes) {
  if (bytes.weight()) return bytes.weight()->spread();
  const auto of = [](auto elements) {
    int largest = 0;
    std::int64_t sum = 0;
    std::int64_t squares = 0;
    for (const auto element : elements) {
      largest = std::max(largest, std::abs(element));
      sum += element;
      squares += element * element;
    }
    const auto count = static_cast<double>(std::max<std::size_t>(elements.size(), 1));
    const double mean = static_cast<double>(sum) / count;
    return Spread{largest, mean,
                  std::sqrt(std::max((static_cast<double>(squares) / count) - (mean * mean), 0.0))};
  };
  return bytes.dtype() == DType::I8 ? of(bytes.elements<std::int8_t>()) : of(bytes.elements<std::uint8_t>());
}

Tensor plain_form(const Tensor& tensor) {
  if (!tensor.weight()) return tensor;
  const Tensor plain = tensor.weight()->read();
  return tensor.is_packed() ? Tensor::from_packed(tensor.dtype(), tensor.shape(), plain)
                            : plain.reshaped(tensor.shape());
}

}  // namespace cleave
