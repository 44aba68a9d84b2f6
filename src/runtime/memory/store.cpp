#include "runtime/memory/store.h"

namespace cleave::runtime {

Ref Store::cell_of(const Tensor& constant, bool host_reads) {
  const std::lock_guard guard(mutex_);
  const auto [entry, is_new] = entries_.try_emplace({constant.data(), constant.byte_size()});
  if (is_new) entry->second = {constant, borrow(pool_, constant.bytes())};
  if (host_reads && entry->second.charged_bytes == 0) {
    entry->second.charged_bytes = constant.byte_size();
    heap_->charge(bytes_ += constant.byte_size());
  }
  return entry->second.cell;
}

void Store::drop_unused() {
  const std::lock_guard guard(mutex_);
  std::erase_if(entries_, [&](const auto& entry) {
    const bool is_unused = entry.second.cell->references == 1;
    if (is_unused) bytes_ -= entry.second.charged_bytes;
    return is_unused;
  });
  heap_->charge(bytes_);
}

}  // namespace cleave::runtime
