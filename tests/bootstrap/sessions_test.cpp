// Control connections that break while both ends live.
#include "../net/cutter.hpp"
#include "../watchdog/captured_stderr.hpp"
#include "../watchdog/private_network.hpp"
#include "ranks.hpp"

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

void gather_rightly(const std::vector<std::unique_ptr<Control>>& ranks, int round) {
  const int size = static_cast<int>(ranks.size());
  const auto piece = [round](int rank) {
    return text("{} {}", rank, round) + Bytes(round % 3 == 0 ? 100'000 : 0, 'x');
  };
  on_threads(size, [&](int rank) {
    std::vector<Bytes> all;
    ASSERT_NO_THROW(all = ranks[rank]->all_gather(piece(rank), kNoFault));
    for (int from = 0; from < size; ++from) EXPECT_TRUE(all.at(from) == piece(from));
  });
}

TEST(Sessions, AllGathersAreRightHoweverOftenConnectionsAreCut) {
  const CapturedStderr printed;
  const auto ranks = meet(11, 11);
  const Cutter cutter(300, 1, 3ms);
  for (int round = 0; !cutter.is_done() && !testing::Test::HasFailure(); ++round) gather_rightly(ranks, round);
  EXPECT_GT(printed.count("a control connection from rank"), 0);
}

TEST(Sessions, EachRequestIsHandledOnceHoweverOftenConnectionsAreCut) {
  const CapturedStderr printed;
  const auto ranks = meet(2, 2);
  ranks[0]->serve(Topic::Rma, [handled = 0](int, const Bytes&) mutable { return std::to_string(handled++); });
  const Cutter cutter(300, 2, 3ms);
  for (int asked = 0; !cutter.is_done(); ++asked) {
    const Bytes request(asked % 7 * 20'000, 'x');
    const Bytes answer = asked % 50 == 0 ? ranks[1]->start_request(0, Topic::Rma, request)(kNoFault)
                                         : ranks[1]->request_again(0, Topic::Rma, request, kNoFault);
    ASSERT_EQ(answer, std::to_string(asked));
  }
}

TEST(Sessions, AReplyFindsADialerThatHasNotNoticedTheBreak) {
  const CapturedStderr printed;
  const auto ranks = meet(2, 2);
  ranks[0]->serve(Topic::Rma, [](int, const Bytes&) {
    for (const TcpEnd& end : tcp_ends()) end.cut(Cut::Blackhole);
    return "answer";
  });
  EXPECT_EQ(ranks[1]->start_request(0, Topic::Rma, "")(kNoFault), "answer");
  gather_rightly(ranks, 1);
  EXPECT_EQ(printed.count("broke and has been restored"), 1);
}

TEST(Sessions, APeerThatIsHeldUpIsNotTakenForGoneThoughItsConnectionsAreResetMeanwhile) {
  const CapturedStderr printed;
  const auto ranks = meet(2, 2);
  ranks[0]->serve(Topic::Rma, [](int, const Bytes&) {
    for (int reset = 0; reset < 100; ++reset) {
      for (const TcpEnd& end : tcp_ends()) end.cut(Cut::Reset);
      std::this_thread::sleep_for(30ms);  // Its thread is here, so it answers no new connection.
    }
    return "answer";
  });
  EXPECT_EQ(ranks[1]->start_request(0, Topic::Rma, "")(kNoFault), "answer");
  gather_rightly(ranks, 1);
}

TEST(Sessions, ARankThatLeavesDuringAnOutageIsKnownToHaveLeft) {
  const PrivateNetwork network;
  if (!network.works()) GTEST_SKIP() << "may not create a network namespace";
  for (const int leaver : {0, 1}) {
    auto ranks = meet(2, 2);
    ASSERT_TRUE(network.set_link(false));
    ranks[leaver].reset();
    ASSERT_TRUE(network.set_link(true));
    EXPECT_TRUE(fails([&] { ranks[1 - leaver]->all_gather({}, kNoFault); }, ncclRemoteError, {"has exited"}));
  }
}

TEST(Sessions, AnOutagePastTheHeartbeatIsAnErrorOnlyForThoseWhoWaitAndNobodyIsSaidToHaveExited) {
  const PrivateNetwork network;
  if (!network.works()) GTEST_SKIP() << "may not create a network namespace";
  const CapturedStderr printed;
  Settings settings = loopback();
  settings.heartbeat_seconds = 2;
  const auto ranks = meet(2, 2, settings);
  ASSERT_TRUE(network.set_link(false));
  std::this_thread::sleep_for(6s);
  ASSERT_TRUE(network.set_link(true));
  gather_rightly(ranks, 1);

  ASSERT_TRUE(network.set_link(false));
  on_threads(3, [&](int thread) {
    const auto wait = [&] {
      thread < 2 ? void(ranks[thread]->all_gather({}, kNoFault))
                 : void(ranks[0]->start_request(1, Topic::Rma, "")(kNoFault));
    };
    EXPECT_TRUE(fails(wait, ncclRemoteError, {"its host or the link is down"}));
  });
}

}  // namespace
}  // namespace tutti::test
