// What adapters report besides completions. These run in the guest of softroce-run.
#include <cerrno>
#include <thread>

#include "../watchdog/captured_stderr.hpp"
#include "base/clock.hpp"
#include "counters.hpp"
#include "fake_verbs.hpp"
#include "stream.hpp"

namespace tutti {
namespace {

std::atomic<int> connects_until_timeout = 0;

/// On RoCE, the step to "ready to receive" looks up the peer's neighbour entry, which can time out in a start-up storm.
void time_out_once(VerbsLibrary& library) {
  library.modify_qp = [](ibv_qp* pair, ibv_qp_attr* attributes, int mask) {
    const bool times_out = attributes->qp_state == IBV_QPS_RTR && --connects_until_timeout == 0;
    return times_out ? ETIMEDOUT : FakeVerbs::real().modify_qp(pair, attributes, mask);
  };
}

TEST(SoftRoceConnecting, ATimeOutAtEitherEndIsNoErrorAndTheAdapterIsTriedAgain) {
  constexpr std::size_t kBytes = 100'000;
  const FakeVerbs slow(time_out_once);
  for (const int connects : {1, 2}) {
    const test::CapturedStderr printed;
    const Peers peers = start_peers({{verbs_settings("rxe0")}, {verbs_settings("rxe1")}});
    connects_until_timeout = connects;
    const RouteId route = peers[0]->route_to(1);
    const std::uint64_t before = bytes_sent_by("rail0");
    const Clock::time_point deadline = Clock::now() + std::chrono::seconds(20);
    for (std::uint64_t round = 1; bytes_sent_by("rail0") - before < kBytes; ++round) {
      ASSERT_TRUE(transfer(*peers[0], route, *peers[1], kBytes, round)) << fault_of(*peers[0]) << fault_of(*peers[1]);
      ASSERT_LT(Clock::now(), deadline);
    }
    EXPECT_LE(connects_until_timeout, 0);
  }
}

std::atomic<std::optional<ibv_event_type>> next_event;

/// rxe0 reports `next_event`, once.
void inject_events(VerbsLibrary& library) {
  library.get_async_event = [](ibv_context* context, ibv_async_event* event) {
    const auto type = context->device->name == std::string_view("rxe0") ? next_event.exchange({}) : std::nullopt;
    if (type) *event = {.event_type = *type};
    return type ? 0 : -1;
  };
  library.ack_async_event = [](ibv_async_event* /*event*/) {};
}

TEST(SoftRoceEvents, AFailedQueuePairIsReplacedAndAnAdapterWhoseSharedQueuesFailedIsLeft) {
  const FakeVerbs eventful(inject_events);
  for (const auto& [type, devices] :
       {std::pair{IBV_EVENT_QP_FATAL, "rxe0:1, rxe1:1"}, {IBV_EVENT_CQ_ERR, "rxe1:1"}, {IBV_EVENT_SRQ_ERR, "rxe1:1"}}) {
    const test::CapturedStderr printed;
    const Peers peers = start_peers({{verbs_settings("rxe0,rxe1")}, {verbs_settings("rxe2,rxe3")}});
    const RouteId route = peers[0]->route_to(1);
    ASSERT_TRUE(transfer(*peers[0], route, *peers[1], 8, 1));
    next_event = type;
    ASSERT_TRUE(eventually([] { return !next_event.load(); }));
    EXPECT_TRUE(transfer(*peers[0], route, *peers[1], 8, 2));
    ASSERT_TRUE(eventually([&] { return times_healed(*peers[0]) == 1; })) << type;
    EXPECT_EQ(peers[0]->network().health().notable.at(0).devices, devices) << type;
  }
}

TEST(SoftRoceEvents, ASignalWakesTheReceivingProxyAfterEveryPause) {
  static std::atomic<int> wakeups = 0;
  const FakeVerbs counting([](VerbsLibrary& library) {
    library.ack_cq_events = [](ibv_cq* queue, unsigned events) {
      wakeups += queue->context->device->name == std::string_view("rxe1") ? 1 : 0;
      FakeVerbs::real().ack_cq_events(queue, events);
    };
  });
  const Peers peers = start_peers({{verbs_settings("rxe0")}, {verbs_settings("rxe1")}});
  const RouteId route = peers[0]->route_to(1);
  for (std::uint64_t round = 1; round <= 3; ++round) {
    const int before = wakeups;
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    ASSERT_TRUE(transfer(*peers[0], route, *peers[1], 8, round));
    EXPECT_TRUE(eventually([&] { return wakeups > before; })) << round;
  }
}

}  // namespace
}  // namespace tutti
