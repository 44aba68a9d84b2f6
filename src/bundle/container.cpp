#include "bundle/container.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "support/error.h"
#include "tensor/files/stored.h"

namespace cleave::bundle {
namespace {

constexpr std::string_view kMagic =
    "\x89"
    "CLEAVE\n";

/// The header comes right after the magic bytes.
struct Header {
  std::uint64_t version = kVersion;
  /// The CRC-32 of all that follows it.
  std::uint64_t checksum = 0;
  std::uint64_t file_size = 0;
  /// These are the index's sizes as it is stored, and once it is inflated.
  std::uint64_t index_size = 0;
  std::uint64_t inflated_size = 0;
};

constexpr std::size_t kIndexStart = kMagic.size() + sizeof(Header);

std::size_t aligned(std::size_t size) {
  return (size + Tensor::kAlignment - 1) / Tensor::kAlignment * Tensor::kAlignment;
}

std::uint64_t checksum_of(std::string_view file) {
  file.remove_prefix(kMagic.size() + offsetof(Header, file_size));
  return crc32_z(0, reinterpret_cast<const Bytef*>(file.data()), file.size());
}

std::string deflated(std::string_view bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(bytes.data()),
               bytes.size()) != Z_OK)
    throw std::bad_alloc();
  packed.resize(size);
  return packed;
}

std::string inflated(std::string_view packed, uLongf size) {
  constexpr std::size_t kBestRatio = 1032;  // Of the format.
  std::string bytes(std::min(size, packed.size() * kBestRatio), '\0');
  if (bytes.size() != size ||
      uncompress(reinterpret_cast<Bytef*>(bytes.data()), &size, reinterpret_cast<const Bytef*>(packed.data()),
                 packed.size()) != Z_OK)
    reject("the bundle is damaged: its index cannot be inflated");
  return bytes;
}

std::string_view text_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.bytes().size()};
}

}  // namespace

bool is_bundle(std::string_view bytes) { return bytes.starts_with(kMagic); }

std::int64_t ContainerWriter::add(const Tensor& tensor) {
  const std::size_t hash = std::hash<std::string_view>()(text_of(tensor));
  for (auto [entry, end] = entries_.equal_range(hash); entry != end; ++entry) {
    if (text_of(entry->second.tensor) == text_of(tensor)) return entry->second.offset;
  }
  entries_.emplace(hash, Entry{tensor, size_});
  return std::exchange(size_, size_ + static_cast<std::int64_t>(aligned(tensor.byte_size())));
}

std::string ContainerWriter::finish(std::string_view plain_index) const {
  const std::string index = deflated(plain_index);
  const std::size_t data_start = aligned(kIndexStart + index.size());
  std::string file(data_start + size_, '\0');
  kMagic.copy(file.data(), kMagic.size());
  index.copy(&file[kIndexStart], index.size());
  for (const auto& [hash, entry] : entries_)
    std::ranges::copy(text_of(entry.tensor), &file[data_start + entry.offset]);
  Header header{.file_size = file.size(), .index_size = index.size(), .inflated_size = plain_index.size()};
  std::memcpy(&file[kMagic.size()], &header, sizeof header);
  header.checksum = checksum_of(file);
  std::memcpy(&file[kMagic.size()], &header, sizeof header);
  return file;
}

ContainerReader::ContainerReader(FileBytes file) : file_(std::move(file)) {
  const std::string_view bytes = file_.view();
  if (!is_bundle(bytes)) reject("it is not a bundle; `cleave compile MODEL -o FILE.cleave` writes one");
  if (bytes.size() < kIndexStart) reject("the bundle is damaged: it ends inside its header");
  Header header;
  std::memcpy(static_cast<void*>(&header), &bytes[kMagic.size()], sizeof header);
  if (header.version != 1 && header.version != kVersion) {
    unsupported("the bundle is of version {}, but this cleave reads 1 and {}; compile it again, or upgrade",
                header.version, kVersion);
  }
  version_ = header.version;
  if (header.file_size != bytes.size())
    reject("the bundle is damaged: it has {} bytes, but was written with {}", bytes.size(), header.file_size);
  // From here on the file may change. The checksum then vouches for the very bytes that are used.
  file_.share(bytes);
  file_.detach();
  if (header.checksum != checksum_of(bytes) || header.index_size > bytes.size() - kIndexStart)
    reject("the bundle is damaged: its checksum is wrong");
  index_ = inflated(bytes.substr(kIndexStart, header.index_size), header.inflated_size);
  data_ = bytes.substr(std::min(aligned(kIndexStart + header.index_size), bytes.size()));
}

Tensor ContainerReader::tensor_at(std::int64_t offset, DType dtype, Extents shape) const {
  const std::int64_t size = element_count(shape) * size_of(dtype);
  if (offset < 0 || offset > std::ssize(data_) - size)
    reject("the bundle is damaged: a tensor lies outside it");
  return map_tensor(dtype, std::move(shape), file_, data_.substr(offset, size));
}

}  // namespace cleave::bundle
