#include "runtime/devices/build.h"

#include <functional>
#include <optional>

#include "support/files/disk_cache.h"

namespace cleave::runtime {

CleaveModule* build_module(DeviceLink& link, const std::string& source,
                           std::span<const std::string> binaries) {
  CleaveModule* module = nullptr;
  if (link.api().compile == nullptr) {
    // Other sessions should not have to wait for this one's compiler.
    link.check(link.info().build_may_overlap
                   ? link.call_unlocked(&CleaveDeviceApi::build, source.c_str(), &module)
                   : link.call(&CleaveDeviceApi::build, source.c_str(), &module));
    return module;
  }

  for (const std::string& code : binaries) {
    if (link.call(&CleaveDeviceApi::load, code.data(), code.size(), &module) == CLEAVE_OK) return module;
  }

  // A cache entry starts with all that it was made from, so two entries with the same key are never mistaken
  // for each other.
  const std::string recipe = fmt::format("{}\n{}", link.call(&CleaveDeviceApi::compiler), source) + '\0';
  const std::string key = fmt::format("device-{:016x}", std::hash<std::string>()(recipe));
  const auto load = [&](const std::string& entry) {
    const std::string code = entry.substr(recipe.size());  // A copy is aligned.
    return link.call(&CleaveDeviceApi::load, code.data(), code.size(), &module);
  };
  const DiskCache cache = DiskCache::from_environment();
  const std::optional<std::string> found = cache.find(key);
  if (found && found->starts_with(recipe) && load(*found) == CLEAVE_OK) return module;

  std::string entry = recipe;
  const CleaveSink append = [](void* text, const void* bytes, std::size_t size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(bytes), size);
  };
  link.check(link.call_unlocked(&CleaveDeviceApi::compile, source.c_str(), append, &entry));
  cache.store(key, entry);
  link.check(load(entry));
  return module;
}

}  // namespace cleave::runtime
