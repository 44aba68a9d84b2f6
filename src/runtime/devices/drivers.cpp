#include "runtime/devices/drivers.h"

#include <atomic>
#include <map>
#include <mutex>

#include "runtime/devices/link.h"
#include "support/fork.h"

namespace cleave::runtime {
namespace {

struct Start {
  const CleavePlugin* plugin;
  std::uint32_t generation;
  Start* earlier;
  /// This guards `open`. A child of `fork` never uses a driver that it has inherited, nor this lock.
  std::mutex mutex;
  std::map<int, std::weak_ptr<SharedDevice>> open;
};

/// Drivers belong to the whole process. The list only grows, and has no lock that a child could inherit.
std::atomic<Start*> latest = nullptr;

/// Two threads may note one start at once, so it takes the earliest, which never changes.
Start* start_of(const CleavePlugin& plugin) {
  Start* found = nullptr;
  for (Start* start = latest; start != nullptr; start = start->earlier) {
    if (start->plugin == &plugin) found = start;
  }
  return found;
}

}  // namespace

DriverState driver_state(const CleavePlugin& plugin) {
  const Start* start = start_of(plugin);
  if (start == nullptr) return DriverState::Unstarted;
  return start->generation == fork_generation() ? DriverState::Started : DriverState::StartedBeforeFork;
}

bool has_inherited_a_driver() {
  const Start* start = latest;
  while (start != nullptr && start->generation == fork_generation()) start = start->earlier;
  return start != nullptr;
}

void note_driver_start(const CleavePlugin& plugin) {
  if (driver_state(plugin) != DriverState::Unstarted) return;
  auto* start = new Start{&plugin, fork_generation(), latest};
  while (!latest.compare_exchange_weak(start->earlier, start)) {
  }
}

std::shared_ptr<SharedDevice> share_device(const CleavePlugin& plugin, int index, const DeviceInfo& info) {
  if (driver_state(plugin) != DriverState::Started)
    fail_run("{}: its driver was started before this process was forked, and does not survive that",
             info.name);
  Start& start = *start_of(plugin);
  const std::lock_guard guard(start.mutex);
  std::shared_ptr<SharedDevice> device = start.open[index].lock();
  if (!device) start.open[index] = device = std::make_shared<SharedDevice>(plugin, index, info);
  return device;
}

}  // namespace cleave::runtime
