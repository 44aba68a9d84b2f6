#include "runtime/devices/staging.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace cleave::runtime {
namespace {

/// A piece takes about 100 µs on PCIe, which makes the cost of a call to the driver small in comparison.
constexpr std::int64_t kPieceBytes = 2 << 20;
constexpr std::int64_t kAlignment = 256;
/// Pinned memory is taken from the whole machine, so it is limited. Beyond this many pieces, the driver
/// stages a download itself.
constexpr int kMostDownloadPieces = 128;

std::int64_t aligned(std::int64_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

Pinned pin(DeviceLink& link) {
  void* memory = nullptr;
  link.require(&CleaveDeviceApi::allocate_host, kPieceBytes, &memory);
  return {static_cast<std::byte*>(memory),
          [&link](void* owned) { link.call(&CleaveDeviceApi::release_host, owned); }};
}

}  // namespace

void Uploader::upload(DeviceRange to, const std::byte* from, DeviceTiming* timing) {
  const std::lock_guard guard(mutex_);
  for (std::int64_t done = 0; done < to.size; done += kPieceBytes) {
    const std::int64_t size = std::min(to.size - done, kPieceBytes);
    if (filled_ + size > kPieceBytes) {
      queues_.expect_wait(ring_[current_].read);
      const std::size_t next = (current_ + 1) % ring_.size();
      queues_.wait(ring_[next].read);
      current_ = next;
      filled_ = 0;
    }
    Piece& piece = ring_[current_];
    if (!piece.memory) piece.memory = pin(link_);
    std::byte* staged = piece.memory.get() + filled_;
    filled_ += aligned(size);
    std::memcpy(staged, from + done, size);
    piece.read = queues_.submit({Lane::Upload, {}, {&to.block, 1}, timing}, [&](CleaveQueue* queue) {
      return link_.call(&CleaveDeviceApi::upload, queue, to.block->handle, to.offset + done, staged, size);
    });
  }
}

Downloader::~Downloader() {
  if (!courier_.joinable()) return;
  {
    const std::lock_guard guard(mutex_);
    is_closing_ = true;
  }
  changed_.notify_all();
  courier_.join();
}

void Downloader::add(DownloadJob& job, std::byte* to, DeviceRange from, DeviceTiming* timing) {
  for (std::int64_t done = 0; done < from.size; done += kPieceBytes) {
    const std::int64_t size = std::min(from.size - done, kPieceBytes);
    if (job.pieces.empty() || job.pieces.back().filled + size > kPieceBytes) {
      queues_.expect_wait(Lane::Download);  // The wait for the piece before must not include this one.
      job.pieces.push_back({take_memory()});
    }
    DownloadJob::Piece& piece = job.pieces.back();
    std::byte* target = piece.memory ? piece.memory.get() + piece.filled : to + done;
    piece.parts.push_back({to + done, piece.filled, size});
    piece.filled += aligned(size);
    piece.written = queues_.submit({Lane::Download, {&from.block, 1}, {}, timing}, [&](CleaveQueue* queue) {
      return link_.call(&CleaveDeviceApi::download, queue, target, from.block->handle, from.offset + done,
                        size);
    });
  }
}

void Downloader::collect(DownloadJob& job) {
  try {
    for (const DownloadJob::Piece& piece : job.pieces) {
      queues_.wait(piece.written);
      if (!piece.memory) continue;
      for (const auto& [to, offset, size] : piece.parts) std::memcpy(to, piece.memory.get() + offset, size);
    }
  } catch (const Error&) {
    abandon(job);
    throw;
  }
  give_back(job);
}

void Downloader::notify(std::unique_ptr<DownloadJob> job, DeviceDownload::Done done) {
  job->done = std::move(done);
  const std::lock_guard guard(mutex_);
  if (!courier_.joinable()) courier_ = std::thread([this] { serve(); });
  jobs_.push_back(std::move(job));
  ++started_;
  changed_.notify_all();
}

void Downloader::abandon(DownloadJob& job) noexcept {
  queues_.drain();
  give_back(job);
}

void Downloader::finish() {
  std::unique_lock guard(mutex_);
  changed_.wait(guard, [this, started = started_] { return ended_ >= started; });
}

Pinned Downloader::take_memory() {
  const auto guard = link_.lock();
  if (spare_.empty()) {
    if (piece_count_ == kMostDownloadPieces) return nullptr;
    spare_.push_back(pin(link_));
    ++piece_count_;
  }
  Pinned memory = std::move(spare_.back());
  spare_.pop_back();
  return memory;
}

void Downloader::give_back(DownloadJob& job) {
  const auto guard = link_.lock();
  for (DownloadJob::Piece& piece : job.pieces) {
    if (piece.memory) spare_.push_back(std::move(piece.memory));
  }
  job.pieces.clear();
}

void Downloader::serve() {
  std::unique_lock guard(mutex_);
  while (true) {
    changed_.wait(guard, [this] { return is_closing_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    const std::unique_ptr<DownloadJob> job = std::move(jobs_.front());
    jobs_.pop_front();
    guard.unlock();
    std::exception_ptr failure;
    try {
      collect(*job);
    } catch (...) {
      failure = std::current_exception();
    }
    std::exchange(job->done, nullptr)(std::move(failure));
    guard.lock();
    ++ended_;
    changed_.notify_all();
  }
}

}  // namespace cleave::runtime
