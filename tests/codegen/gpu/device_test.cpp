#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include "codegen/gpu/fixture.h"

namespace cleave {
namespace {

using runtime::DeviceBuffer;

CLEAVE_ON_EVERY_DEVICE(Devices);

TEST_P(Devices, UploadsTakeTheirBytesAtOnceWhateverTheirSize) {
  // Some that share a piece of the staging memory, and one that goes all the way round it.
  std::vector<std::int64_t> sizes(12, 700'001);
  sizes.insert(sizes.end(), {0, 1, 40'000'000});
  std::vector<DeviceBuffer> buffers;
  for (const std::int64_t size : sizes) {
    std::string bytes(size, static_cast<char>('a' + buffers.size()));
    buffers.push_back(device->allocate(size));
    device->upload(buffers.back(), bytes.data(), size);
    bytes.assign(size, '!');
  }
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    std::string bytes(sizes[i], '?');
    device->download(bytes.data(), buffers[i], sizes[i]);
    EXPECT_TRUE(bytes == std::string(sizes[i], static_cast<char>('a' + i))) << i;
  }
}

TEST_P(Devices, ABufferCanBeReusedWhileACopyFromItIsQueued) {
  const DeviceBuffer kept = device->allocate(8);
  device->upload(kept, "--------", 8);
  for (const int offset : {1, 5}) {
    const DeviceBuffer passing = device->allocate(4);
    device->upload(passing, offset == 1 ? "abcd" : "wxyz", 4);
    device->copy(kept, offset, passing, 2, 2);
  }
  std::string bytes(7, '?');
  device->download(bytes.data(), kept, 7, 1);
  EXPECT_EQ(bytes, "cd--yz-");
  EXPECT_TRUE(mentions(failure_of([&] { device->upload(kept, "abcd", 4, 5); }), {"leaves a device buffer"}));
}

TEST_P(Devices, DownloadsInFlightKeepTheBytesThatTheyWereStartedOn) {
  constexpr std::int64_t kSize = 5'000'003;
  std::vector<std::string> sent;
  std::vector<std::string> received(6, std::string(kSize, '?'));
  std::atomic<int> succeeded = 0;
  for (std::string& into : received) {
    // Each buffer is dropped at once, and filled again in the next round or the one after.
    sent.emplace_back(kSize, ' ');
    for (std::int64_t i = 0; i < kSize; i += 1000)
      sent.back()[i] = static_cast<char>(i / 1000 + std::ssize(sent));
    const DeviceBuffer copied = device->allocate(kSize);
    device->copy(copied, 0, device->upload(sent.back().data(), kSize), 0, kSize);
    device->start_download({{{into.data(), &copied, kSize}}}).notify([&](const std::exception_ptr& failure) {
      succeeded += failure ? 0 : 1;
    });
  }
  device->finish();
  EXPECT_EQ(succeeded, 6);
  EXPECT_TRUE(received == sent);
}

TEST_P(Devices, TimeEachLaneOnTheHostsClock) {
  const std::string bytes(3'000'000, 'x');
  std::string back(bytes.size(), '?');
  std::array<runtime::DeviceTiming, 3> timings;
  const auto start = std::chrono::steady_clock::now();
  const DeviceBuffer first = device->upload(bytes.data(), std::ssize(bytes), &timings.at(0));
  const DeviceBuffer second = device->allocate(std::ssize(bytes));
  device->copy(second, 0, first, 0, std::ssize(bytes), &timings.at(1));
  device->download(back.data(), second, std::ssize(back), 0, &timings.at(2));

  const std::array lanes = {runtime::Lane::Upload, runtime::Lane::Compute, runtime::Lane::Download};
  auto previous = start;
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    const runtime::DeviceTiming::Interval interval = timings[i].read().value();
    EXPECT_EQ(interval.lane, lanes[i]);
    // Two clocks never agree exactly.
    EXPECT_GE(interval.begin + std::chrono::milliseconds(1), previous);
    EXPECT_GT(interval.end, interval.begin);
    previous = interval.end;
  }
  EXPECT_LE(previous, std::chrono::steady_clock::now());
  EXPECT_FALSE(runtime::DeviceTiming().read());
}

TEST_P(Devices, ManyThreadsShareOne) {
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int id = 0; id < 4; ++id) {
    threads.emplace_back([&, id] {
      for (int sent = id * 1000; sent < id * 1000 + 50; ++sent) {
        const DeviceBuffer buffer = device->allocate(sizeof sent);
        int received = -1;
        device->upload(buffer, &sent, sizeof sent);
        device->download(&received, buffer, sizeof sent);
        if (received != sent) ++wrong;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(wrong, 0);
}

TEST_P(Devices, FailuresNameTheDeviceAndTheCause) {
  const std::string too_large = failure_of([&] { device->allocate(std::int64_t{1} << 50); });
  EXPECT_TRUE(mentions(too_large, {"3: " + GetParam() + ":0: out of memory"}));
  EXPECT_TRUE(mentions(failure_of([&] { device->build("int x = no_such_name;"); }), {"no_such_name"}));
  EXPECT_TRUE(mentions(failure_of([&] { device->build("typedef int x;").function("absent"); }), {"absent"}));
}

TEST_P(Devices, AnEventOrdersTwoQueuesOfThePluginAbi) {
  const auto listed = plugins.list();
  const auto file = std::ranges::find(listed, GetParam(), &runtime::PluginInfo::name)->path;
  const auto entry =
      reinterpret_cast<decltype(&cleave_plugin)>(dlsym(dlopen(file.c_str(), RTLD_NOW), "cleave_plugin"));
  const CleaveDeviceApi& api = *entry()->devices;
  const auto ok = [&](CleaveStatus status) { ASSERT_EQ(status, CLEAVE_OK) << entry()->last_error(); };

  CleaveDevice* raw = nullptr;
  CleaveBuffer* buffer = nullptr;
  std::array<CleaveQueue*, 2> queues{};
  std::array<CleaveEvent*, 2> events{};
  std::string bytes(4, '?');
  ok(api.open(0, &raw));
  ok(api.allocate(raw, 4, &buffer));
  for (CleaveQueue*& queue : queues) ok(api.create_queue(raw, &queue));
  ok(api.upload(raw, queues[0], buffer, 0, "abcd", 4));
  ok(api.record_event(raw, queues[0], &events.front()));
  ok(api.order_after(raw, queues[1], events.front()));
  ok(api.download(raw, queues[1], bytes.data(), buffer, 0, 4));
  ok(api.record_event(raw, queues[1], &events.back()));
  ok(api.wait_event(raw, events.back()));
  EXPECT_EQ(bytes, "abcd");

  for (CleaveEvent* event : events) api.release_event(raw, event);
  for (CleaveQueue* queue : queues) api.release_queue(raw, queue);
  api.release_buffer(raw, buffer);
  api.close(raw);
}

TEST_P(Devices, OpenOncePerName) {
  EXPECT_EQ(device->name(), GetParam() + ":0");
  EXPECT_EQ(plugins.open(GetParam() + ":0"), device);
  const std::string message = failure_of([&] { plugins.open(GetParam() + ":99"); });
  EXPECT_TRUE(mentions(message, {"3: device '" + GetParam() + ":99' is not available"}));
  EXPECT_TRUE(mentions(message, {device->name() + " ("}));
}

std::filesystem::path sample_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "test-lib";
}

std::string failure_to_load(const std::string& plugin) {
  return failure_of([&] { const runtime::Plugins plugins({{plugin}}); });
}

TEST(Plugins, AFileThatIsNoPluginOfThisVersionIsTheUsersMistake) {
  EXPECT_TRUE(mentions(failure_to_load("nowhere"), {"2: plugin 'nowhere': there is no nowhere.so in"}));
  EXPECT_TRUE(mentions(failure_to_load("./README.md"), {"2: plugin './README.md'"}));
  EXPECT_TRUE(
      mentions(failure_to_load(sample_folder() / "future.so"), {"built for version 2 of the plugin ABI"}));
}

TEST(Plugins, AreFoundByNameOnThePathAndMayHaveLongerTables) {
  setenv("CLEAVE_PLUGIN_PATH", ("/nowhere::" + sample_folder().string()).c_str(), 1);
  runtime::Plugins plugins({{"longer"}});
  unsetenv("CLEAVE_PLUGIN_PATH");
  EXPECT_EQ(plugins.list().back().name, "sample");
  EXPECT_FALSE(plugins.find("sample"));
}

}  // namespace
}  // namespace cleave
