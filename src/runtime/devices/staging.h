#pragma once

#include <array>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/devices/queues.h"

/// Copies between the host and a device. A driver copies in the background only from and to its own pinned
/// memory, so they go through that in pieces: the host fills or empties one while the device does another.
namespace cleave::runtime {

/// A piece of pinned memory.
using Pinned = std::shared_ptr<std::byte>;

/// Part of a device's buffer.
struct DeviceRange {
  DeviceBlock* block;
  std::int64_t offset;
  std::int64_t size;
};

class Uploader {
 public:
  Uploader(DeviceLink& link, DeviceQueues& queues) : link_(link), queues_(queues) {}

  /// Waits only if the device has yet to read every piece of the ring.
  void upload(DeviceRange to, const std::byte* from, DeviceTiming* timing);

 private:
  struct Piece {
    Pinned memory;
    /// This marks when the device has finished reading the piece.
    Mark read;
  };

  DeviceLink& link_;
  DeviceQueues& queues_;
  /// Guards the members below. It is taken before the link's lock.
  std::mutex mutex_;
  std::array<Piece, 16> ring_;
  std::size_t current_ = 0;
  /// This many bytes of the current piece are used, since small uploads share a piece.
  std::int64_t filled_ = 0;
};

/// Reads that have been queued. Small ones share a piece, for which the host waits once.
struct DownloadJob {
  struct Part {
    std::byte* to;
    /// Where it lies in the piece.
    std::int64_t offset;
    std::int64_t size;
  };
  struct Piece {
    /// This is null if the device writes straight to the parts' targets.
    Pinned memory;
    std::vector<Part> parts;
    std::int64_t filled = 0;
    Mark written;
  };

  std::vector<Piece> pieces;
  DeviceDownload::Done done;
};

class Downloader {
 public:
  Downloader(DeviceLink& link, DeviceQueues& queues) : link_(link), queues_(queues) {}
  Downloader(const Downloader&) = delete;
  Downloader& operator=(const Downloader&) = delete;
  ~Downloader();

  /// Queues a read. The job must then be given to one of the next three functions.
  void add(DownloadJob& job, std::byte* to, DeviceRange from, DeviceTiming* timing);
  void collect(DownloadJob& job);
  /// A thread of this class collects the job, and calls `done`.
  void notify(std::unique_ptr<DownloadJob> job, DeviceDownload::Done done);
  void abandon(DownloadJob& job) noexcept;
  /// Waits until every job that `notify` was given so far has called its `done`.
  void finish();

 private:
  Pinned take_memory();
  void give_back(DownloadJob& job);
  void serve();

  DeviceLink& link_;
  DeviceQueues& queues_;
  /// The link's lock guards these two.
  std::vector<Pinned> spare_;
  int piece_count_ = 0;

  /// Guards the members below.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::unique_ptr<DownloadJob>> jobs_;
  std::uint64_t started_ = 0;
  std::uint64_t ended_ = 0;
  bool is_closing_ = false;
  std::thread courier_;
};

}  // namespace cleave::runtime
