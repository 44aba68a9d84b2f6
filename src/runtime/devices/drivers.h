#pragma once

#include <cstdint>
#include <memory>

#include "cleave/plugin.h"
#include "runtime/devices/device.h"

/// Which plugins have started their drivers and opened their devices. A driver's threads do not survive
/// `fork`, so a child that used its parent's driver would hang.
namespace cleave::runtime {

enum class DriverState : std::uint8_t { Unstarted, Started, StartedBeforeFork };

DriverState driver_state(const CleavePlugin& plugin);

/// Returns whether any plugin's driver is `StartedBeforeFork`.
bool has_inherited_a_driver();

/// Call this before the plugin is asked for its devices.
void note_driver_start(const CleavePlugin& plugin);

/// Opens a device of a started driver, unless it is open in this process already.
std::shared_ptr<SharedDevice> share_device(const CleavePlugin& plugin, int index, const DeviceInfo& info);

}  // namespace cleave::runtime
