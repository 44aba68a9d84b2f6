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

/// Says where a weight came from, and what has been made of it. It holds no elements, so the steps of a
/// longer calculation take no memory afterwards. It lasts as long as its weight or any that is derived from
/// it. A step that is computed again in that time keeps its number, by which the next step's key names it.
struct Weight::Lineage {
  Lineage() = default;
  Lineage(const Lineage&) = delete;
  Lineage& operator=(const Lineage&) = delete;
  ~Lineage() {
    // Letting a long line of sources destroy each other would overflow the stack.
    while (!sources.empty()) {
      const std::shared_ptr<Lineage> source = std::move(sources.back());
      sources.pop_back();
      if (source.use_count() == 1)
        sources.insert(sources.end(), source->sources.begin(), source->sources.end());
    }
  }

  struct Result {
    std::weak_ptr<Lineage> lineage;
    std::weak_ptr<Weight> weight;
    DType dtype = DType::F32;
    Extents shape;
  };

  std::int64_t number = next_weight_number();
  std::vector<std::shared_ptr<Lineage>> sources;
  /// Guards `results`.
  std::mutex mutex;
  std::map<std::string, Result> results;
};

Weight::Weight(const Tensor& plain)
    : dtype_(plain.dtype()),
      size_(plain.size()),
      lineage_(std::make_shared<Lineage>()),
      plain_(plain.reshaped({plain.size()})) {}

std::int64_t Weight::number() const { return lineage_->number; }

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

Tensor Weight::packed(const Packing& packing) {
  const std::lock_guard guard(mutex_);
  auto found = std::ranges::find(forms_, packing, &std::pair<Packing, Tensor>::first);
  if (found == forms_.end()) {
    found = forms_.emplace(forms_.end(), packing, pack(plain_or_rebuilt(), packing));
    std::vector<Packing> packings;
    packings.reserve(forms_.size());
    for (const auto& [each, form] : forms_) packings.push_back(each);
    if (plain_ && pinned_ == nullptr && pack_all(packings, size_)) plain_.reset();
  }
  return {found->second.dtype(), found->second.shape(), {shared_from_this(), found->second.data()}};
}

std::vector<Packing> Weight::agree_on_forms(const std::string& reader, std::vector<Packing> proposed) {
  const std::lock_guard guard(mutex_);
  if (const auto agreed = agreed_forms_.find(reader); agreed != agreed_forms_.end()) return agreed->second;
  if (proposed.empty() || pack_all(proposed, size_)) agreed_forms_.emplace(reader, proposed);
  return proposed;
}

Tensor Weight::derive(const std::string& key, FunctionRef<Tensor()> compute, std::span<const Tensor> others) {
  const std::lock_guard guard(lineage_->mutex);
  std::erase_if(lineage_->results, [](const auto& entry) { return entry.second.lineage.expired(); });
  Lineage::Result& known = lineage_->results[key];
  if (auto weight = known.weight.lock())
    return Tensor::of_weight(known.dtype, known.shape, std::move(weight));
  Tensor result = as_weight(plain_form(compute()));
  const std::shared_ptr<Weight>& weight = result.weight();
  if (!weight) return result;
  if (auto earlier = known.lineage.lock()) {
    weight->lineage_ = std::move(earlier);
  } else {
    weight->lineage_->sources.push_back(lineage_);
    for (const Tensor& other : others) weight->lineage_->sources.push_back(other.weight()->lineage_);
  }
  known = {weight->lineage_, weight, result.dtype(), result.shape()};
  return result;
}

Tensor as_weight(const Tensor& tensor) {
  if (tensor.weight() || tensor.byte_size() < Weight::kLeastBytes) return tensor;
  if (tensor.is_packed())
    return Tensor::from_packed(tensor.dtype(), tensor.shape(), as_weight(tensor.as_bytes()));
  return Tensor::of_weight(tensor.dtype(), tensor.shape(), std::make_shared<Weight>(tensor));
}

Tensor derive(const Tensor& source, const std::string& key, FunctionRef<Tensor()> compute,
              std::span<const Tensor> others) {
  return source.weight() ? source.weight()->derive(key, compute, others) : compute();
}

Spread spread_of(const Tensor& bytes) {
  if (bytes.weight()) return bytes.weight()->spread();
  const auto of = [](auto elements) {
    int largest = 0;
    std::int64_t sum = 0;
    std::int64_t squares = 0;
    const auto add = [&](auto run) {
      std::int16_t run_largest = 0;
      int run_sum = 0;
      int run_squares = 0;
      for (const std::int16_t element : run) {
        run_largest = std::max(run_largest, std::max(element, static_cast<std::int16_t>(-element)));
        run_sum += element;
        run_squares += element * element;
      }
      largest = std::max<int>(largest, run_largest);
      sum += run_sum;
      squares += run_squares;
    };
    // The compiler vectorises narrow sums of a constant length.
    constexpr std::size_t kRun = 1024;
    auto rest = elements;
    for (; rest.size() >= kRun; rest = rest.subspan(kRun)) add(rest.template first<kRun>());
    add(rest);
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
