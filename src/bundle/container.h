#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/files/file_bytes.h"
#include "tensor/tensor.h"

/// The outside of a bundle's file: a header, an index, and the tensors' bytes. docs/guides/bundles.md has the
/// layout.
namespace cleave::bundle {

/// The version that is written. Version 1 is read too, and no release wrote version 2.
constexpr std::uint64_t kVersion = 3;

bool is_bundle(std::string_view bytes);

class ContainerWriter {
 public:
  /// Gives the offset of the tensor's bytes. Equal bytes are stored once.
  std::int64_t add(const Tensor& tensor);
  std::string finish(std::string_view plain_index) const;

 private:
  struct Entry {
    Tensor tensor;
    std::int64_t offset = 0;
  };

  /// The key is the hash of the tensor's bytes.
  std::multimap<std::size_t, Entry> entries_;
  std::int64_t size_ = 0;
};

class ContainerReader {
 public:
  /// Rejects another kind of file, a version that is not read, and any damage.
  explicit ContainerReader(FileBytes file);

  std::uint64_t version() const { return version_; }
  std::string_view index() const { return index_; }
  /// It shares the reader's copy of the file, if there is one.
  Tensor tensor_at(std::int64_t offset, DType dtype, Extents shape) const;

 private:
  FileBytes file_;
  std::string index_;
  std::uint64_t version_ = kVersion;
  std::string_view data_;
};

}  // namespace cleave::bundle
