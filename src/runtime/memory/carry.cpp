#include "runtime/memory/carry.h"

#include <utility>

namespace cleave::runtime {

Resident::Resident(Ref cell, std::shared_ptr<Device> home, BlockOrder order)
    : pool_(cell->pool->shared_from_this()), home_(std::move(home)), cell_(std::move(cell)), order_(order) {}

Resident& Resident::operator=(Resident&& other) noexcept {
  Resident taken(std::move(other));
  std::swap(pool_, taken.pool_);
  std::swap(home_, taken.home_);
  std::swap(cell_, taken.cell_);
  order_ = taken.order_;
  return *this;
}

Ref Resident::lend() const {
  cell_->arrival = nullptr;  // It may hold the failure of an earlier call.
  return cell_;
}

void Resident::read(Tensor& to) const {
  if (const std::byte* bytes = cell_->host) return order_.to_row_major({bytes, to.bytes().size()}, to.data());
  Tensor stored = order_.is_row_major() ? to : Tensor(to.dtype(), to.shape());
  home_->download(stored.data(), cell_->at_home(), to.byte_size());
  if (!order_.is_row_major()) order_.to_row_major(stored.bytes(), to.data());
}

void Resident::copy_out(ForeignMemory to) const { home_->copy_out(to, cell_->at_home(), cell_->size); }

}  // namespace cleave::runtime
