/// The values of cleave's C++ API: errors, tensors and delegates. Include cleave.hpp.
#pragma once

#include <cleave/cleave.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

/// Write `cleave::` in your code. This inner name keeps apart the parts of a program that were built with
/// different versions.
namespace cleave_v1 {

class Error : public std::runtime_error {
 public:
  Error(CleaveErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  CleaveErrorKind kind() const { return kind_; }

 private:
  CleaveErrorKind kind_;
};

template <typename T>
  requires std::is_arithmetic_v<T>
constexpr DLDataType dtype_of() {
  constexpr std::uint8_t kInteger = std::is_signed_v<T> ? kDLInt : kDLUInt;
  constexpr std::uint8_t kNumber = std::is_floating_point_v<T> ? std::uint8_t{kDLFloat} : kInteger;
  return {std::is_same_v<T, bool> ? std::uint8_t{CLEAVE_DLPACK_BOOL} : kNumber, 8 * sizeof(T), 1};
}

/// A DLPack tensor. Copies share their elements.
class Tensor {
 public:
  using Shape = std::vector<std::int64_t>;

  /// Takes ownership of `managed`, and calls its deleter when the last copy is destroyed.
  explicit Tensor(DLManagedTensor* managed)
      : tensor_(std::shared_ptr<DLManagedTensor>(managed, release), &managed->dl_tensor) {}

  /// Views the elements, which either the caller or `owner` must keep alive. It copies the shape and the
  /// strides.
  explicit Tensor(const DLTensor& tensor, std::shared_ptr<const void> owner = nullptr) {
    if (tensor.ndim < 0) throw Error(CLEAVE_ERROR_INVALID, "a tensor's rank is negative");
    const auto view = std::make_shared<View>(
        View{tensor, Shape(tensor.shape, tensor.shape + tensor.ndim),
             tensor.strides != nullptr ? Shape(tensor.strides, tensor.strides + tensor.ndim) : Shape(),
             std::move(owner)});
    view->tensor.shape = view->shape.data();
    view->tensor.strides = view->strides.empty() ? nullptr : view->strides.data();
    tensor_ = {view, &view->tensor};
  }

  /// Views row-major elements, which either the caller or `owner` must keep alive.
  template <typename T>
  Tensor(T* elements, Shape shape, std::shared_ptr<const void> owner = nullptr)
      : Tensor(DLTensor{const_cast<std::remove_const_t<T>*>(elements), DLDevice{kDLCPU, 0},
                        static_cast<int>(shape.size()), dtype_of<std::remove_const_t<T>>(), shape.data(),
                        nullptr, 0},
               std::move(owner)) {}

  /// Owns row-major elements.
  template <typename T>
  Tensor(std::vector<T> elements, Shape shape)
      : Tensor(std::make_shared<std::vector<T>>(std::move(elements)), std::move(shape)) {}

  const DLTensor& dlpack() const { return *tensor_; }
  DLDataType dtype() const { return tensor_->dtype; }
  std::span<const std::int64_t> shape() const {
    return {tensor_->shape, static_cast<std::size_t>(tensor_->ndim)};
  }
  void* data() const { return static_cast<std::byte*>(tensor_->data) + tensor_->byte_offset; }

  std::size_t size() const {
    std::size_t count = 1;
    for (const std::int64_t extent : shape()) count *= static_cast<std::size_t>(extent);
    return count;
  }

  /// Returns the elements. It throws unless they have this type, and lie densely in row-major order in the
  /// host's memory, as those of outputs do.
  template <typename T>
  std::span<T> elements() const {
    constexpr DLDataType kWanted = dtype_of<std::remove_const_t<T>>();
    if (dtype().code != kWanted.code || dtype().bits != kWanted.bits || dtype().lanes != 1)
      throw Error(CLEAVE_ERROR_INVALID, "the tensor's elements have another type; see dtype()");
    if (tensor_->device.device_type != kDLCPU || !is_dense())
      throw Error(CLEAVE_ERROR_INVALID, "the tensor is strided or on a device; see dlpack()");
    return {static_cast<T*>(data()), size()};
  }

  /// Exports the tensor to another library, which must call its deleter. The elements are shared, not copied.
  DLManagedTensor* to_dlpack() const {
    return new DLManagedTensor{*tensor_, new Tensor(*this), [](DLManagedTensor* self) {
                                 delete static_cast<Tensor*>(self->manager_ctx);
                                 delete self;
                               }};
  }

 private:
  struct View {
    DLTensor tensor;
    Shape shape;
    Shape strides;
    std::shared_ptr<const void> owner;
  };

  template <typename T>
  Tensor(const std::shared_ptr<std::vector<T>>& elements, Shape shape)
      : Tensor(elements->data(), std::move(shape), elements) {
    if (size() == elements->size()) return;
    throw Error(CLEAVE_ERROR_INVALID, "the shape needs " + std::to_string(size()) +
                                          " elements, but there are " + std::to_string(elements->size()));
  }

  static void release(DLManagedTensor* managed) {
    if (managed->deleter != nullptr) managed->deleter(managed);
  }

  bool is_dense() const {
    std::int64_t stride = 1;
    for (int axis = tensor_->ndim - 1; tensor_->strides != nullptr && axis >= 0; --axis) {
      if (tensor_->shape[axis] != 1 && tensor_->strides[axis] != stride) return size() == 0;
      stride *= tensor_->shape[axis];
    }
    return true;
  }

  std::shared_ptr<const DLTensor> tensor_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Outputs are in the model's order.
struct Tensors : std::vector<NamedTensor> {
  using vector::vector;

  /// Throws if no tensor has the name. It returns a copy, so the result outlives a temporary list.
  Tensor named(std::string_view name) const {
    for (const NamedTensor& each : *this) {
      if (each.name == name) return each.tensor;
    }
    throw Error(CLEAVE_ERROR_INVALID, "there is no tensor '" + std::string(name) + "'");
  }
};

/// A region, as a model of its own. The file lasts as long as the session.
struct RegionFile {
  std::string name;
  std::filesystem::path path;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

/// A delegate runs a region on another engine. The tensors are in the order of the names in the RegionFile,
/// and the inputs' elements last until it returns. Any thread may call it, but its calls never overlap.
using Delegate = std::function<std::vector<Tensor>(std::span<const Tensor>)>;
/// cleave calls a factory once for each region that is placed on the factory's device.
using DelegateFactory = std::function<Delegate(const RegionFile&)>;

/// What an engine knows of an output before it runs. An unknown element type is empty, and an unknown size is
/// -1.
struct InferredType {
  std::string dtype;
  std::optional<std::vector<std::int64_t>> shape;
};
/// A fallback may offer this, to give the types of the outputs of a model that does not state them.
using TypeInference = std::function<std::vector<InferredType>(const RegionFile&)>;

}  // namespace cleave_v1

namespace cleave {
using namespace cleave_v1;
}  // namespace cleave
