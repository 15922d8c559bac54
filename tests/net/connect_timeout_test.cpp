// Runs in the guest of softroce-run.
#include <cerrno>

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

}  // namespace
}  // namespace tutti
