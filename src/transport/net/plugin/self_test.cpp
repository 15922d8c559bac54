#include "transport/net/plugin/self_test.hpp"

#include <numeric>

#include "base/clock.hpp"

namespace tutti {
namespace {

constexpr int kSecondsAllowed = 20;
using Pattern = std::array<std::uint32_t, 4096>;

}  // namespace

void PluginSelfTest::await(const std::function<bool()>& condition) const {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(kSecondsAllowed);
  while (!condition()) {
    fault_.check();
    if (Clock::now() > deadline)
      fail(ncclSystemError, "{} did not reach itself in {} seconds", port_.name, kSecondsAllowed);
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

void PluginSelfTest::await_state(const PluginConnection& connection, PluginConnection::State state) const {
  await([&] { return connection.state() >= state; });
  if (connection.state() == PluginConnection::State::Failed) fail(ncclSystemError, "{}", connection.failure());
}

void PluginSelfTest::move_through(Place place) const {
  Pattern sent, received{};
  std::iota(sent.begin(), sent.end(), 0x10000000);
  const std::unique_ptr<Memory> memory = port_.device.allocate(2 * sizeof sent, place);
  port_.device.copy(memory->data(), sent.data(), sizeof sent);

  // A thread of its own, so that a test which fails leaves nothing behind.
  SetupThread setup(port_, [] {});
  PluginConnection& receiver = setup.listen();
  await_state(receiver, PluginConnection::State::Listening);
  PluginConnection& sender = setup.connect(receiver.handles());
  await([&] { return std::max(sender.state(), receiver.state()) >= PluginConnection::State::Open; });
  const bool receiver_failed = receiver.state() == PluginConnection::State::Failed;
  await_state(receiver_failed ? receiver : sender, PluginConnection::State::Open);
  await_state(receiver, PluginConnection::State::Open);

  PluginConnection::Payload out{memory.get(), {memory->data(), sizeof sent}};
  PluginConnection::Payload in{memory.get(), {memory->data() + sizeof sent, sizeof sent}};
  const auto advance = [](PluginConnection& connection, PluginConnection::Payload& payload) {
    return (payload.request != nullptr || connection.post(payload)) && connection.is_complete(payload);
  };
  bool has_left = false, has_arrived = false;
  await([&] {
    has_arrived = has_arrived || advance(receiver, in);
    has_left = has_left || advance(sender, out);
    return has_left && has_arrived;
  });
  port_.device.copy(received.data(), in.bytes.data(), sizeof received);
  if (received != sent) fail(ncclSystemError, "{} delivered wrong bytes", port_.name);
}

}  // namespace tutti
