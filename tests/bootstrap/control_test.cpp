#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <set>

#include "ranks.hpp"

namespace tutti::test {
namespace {

struct Layout {
  int size;
  int hosts;
};

class ControlLayouts : public testing::TestWithParam<Layout> {
 protected:
  const int size_ = GetParam().size;
  std::vector<std::unique_ptr<Control>> ranks_ = meet(size_, GetParam().hosts);
};

INSTANTIATE_TEST_SUITE_P(, ControlLayouts, testing::Values(Layout{2, 1}, Layout{3, 3}, Layout{21, 4}),
                         [](const auto& info) { return text("{}On{}", info.param.size, info.param.hosts); });

TEST_P(ControlLayouts, EveryRankKnowsEveryPeersInfoAndHost) {
  for (const auto& control : ranks_) {
    EXPECT_EQ(control->hash(), ranks_[0]->hash());
    for (int peer = 0; peer < size_; ++peer) {
      EXPECT_EQ(control->info(peer), text("info of {}", peer));
      EXPECT_EQ(control->identity(peer).pid, getpid());
      EXPECT_EQ(control->identity(peer).host == control->identity(0).host, peer % GetParam().hosts == 0);
    }
  }
}

TEST_P(ControlLayouts, AllGatherKeepsRoundsAndRanksInOrder) {
  on_threads(size_, [&](int rank) {
    for (int round = 0; round < 20; ++round) {
      const auto piece = [round](int from) { return Bytes((from + round) % 5, static_cast<char>(from * round)); };
      const std::vector<Bytes> all = ranks_[rank]->all_gather(piece(rank), kNoFault);
      ASSERT_EQ(all.size(), size_);
      for (int peer = 0; peer < size_; ++peer) EXPECT_EQ(all[peer], piece(peer));
    }
  });
}

TEST_P(ControlLayouts, LeavingStraightAfterALargeAllGatherBreaksItForNobody) {
  const std::size_t bytes = (2 << 20) / size_;
  on_threads(size_, [&](int rank) {
    const std::vector<Bytes> all = ranks_[rank]->all_gather(Bytes(bytes, static_cast<char>(rank)), kNoFault);
    ranks_[rank].reset();
    EXPECT_TRUE(all.back() == Bytes(bytes, static_cast<char>(size_ - 1)));
  });
}

TEST_P(ControlLayouts, AllGatherNamesTheRankThatIsGoneThoughOthersLeaveToo) {
  ranks_[1].reset();
  on_threads(size_, [&](int rank) {
    if (rank == 1) return;
    EXPECT_TRUE(fails([&] { ranks_[rank]->all_gather("", kNoFault); }, ncclRemoteError, {"rank 1 (", "has exited"}));
    ranks_[rank].reset();
  });
}

TEST_P(ControlLayouts, AllGatherNamesTheRankThatIsGoneThoughNoOtherTakesPart) {
  ranks_[size_ - 1].reset();
  EXPECT_TRUE(fails([&] { ranks_[size_ - 2]->all_gather("", kNoFault); }, ncclRemoteError,
                    {text("rank {} (", size_ - 1), "has exited"}));
}

TEST_P(ControlLayouts, TheOverlayCarriesARequestBetweenAnyTwoRanks) {
  for (const auto& control : ranks_)
    control->serve(Topic::Ring,
                   [rank = control->rank()](int from, const Bytes&) { return text("{} to {}", rank, from); });
  on_threads(size_, [&](int rank) {
    for (int peer = 0; peer < size_; ++peer) {
      if (peer == rank) continue;
      const auto rpc = ranks_[rank]->open_overlay_rpc(peer);
      rpc->ask(Topic::Ring, "");
      ASSERT_TRUE(eventually([&] { return rpc->answer() == text("{} to {}", peer, rank); }));
    }
  });
}

TEST_P(ControlLayouts, AbandonFailsOnlyTheRoundThatItReplaces) {
  on_threads(size_, [&](int rank) {
    if (rank == size_ - 1)
      ranks_[rank]->abandon({ncclSystemError, "no\nmemory"});
    else
      EXPECT_TRUE(fails([&] { ranks_[rank]->all_gather("old", kNoFault); }, ncclRemoteError,
                        {text("rank {} (", size_ - 1), "failed: no?memory"}));
    EXPECT_EQ(ranks_[rank]->all_gather("new", kNoFault), std::vector<Bytes>(size_, "new"));
  });
}

TEST_P(ControlLayouts, SurvivorsLookEachOtherUpAfterRankZeroHasGone) {
  ranks_[0].reset();
  on_threads(size_ - 1, [&](int index) {
    ranks_[index + 1]->publish("key", text("from {}", index + 1));
    EXPECT_EQ(ranks_[index + 1]->look_up(size_ - 1, "key", kNoFault).value, text("from {}", size_ - 1));
  });
  EXPECT_TRUE(fails([&] { ranks_[1]->look_up(0, "key", kNoFault); }, ncclRemoteError, {"rank 0 ("}));
}

TEST(Control, ManyRanksMeet) {
  const auto ranks = meet(kManyRanks, 32);
  on_threads(kManyRanks, [&](int rank) { EXPECT_EQ(ranks[rank]->all_gather(text("{}", rank), kNoFault)[70], "70"); });
}

TEST(Control, AHundredCommunicatorsLiveAtOnceWithDifferentHashes) {
  std::vector<std::vector<std::unique_ptr<Control>>> all;
  std::set<std::uint64_t> hashes;
  while (all.size() < 100) hashes.insert(all.emplace_back(meet(2))[0]->hash());
  EXPECT_EQ(hashes.size(), 100);
}

TEST(Control, ARankThatIsAloneIgnoresTheId) {
  Control alone({.id = {}, .info = "mine"}, {.socket_ifname = "no-such-interface"}, kNoFault);
  EXPECT_EQ(alone.info(0), "mine");
  EXPECT_EQ(alone.all_gather("x", kNoFault), std::vector<Bytes>{"x"});
}

TEST(Control, ARequestWaitsForItsHandlerAndCarriesItsError) {
  const auto ranks = meet(2, 2);
  const auto rpc = ranks[1]->open_rpc(0);
  rpc->ask(Topic::Ring, "early");
  ranks[0]->serve(Topic::Network, [](int, const Bytes&) -> Bytes { fail(ncclInvalidUsage, "no room"); });
  EXPECT_TRUE(fails([&] { ranks[1]->start_request(0, Topic::Network, "")(kNoFault); }, ncclInvalidUsage, {"no room"}));
  EXPECT_FALSE(rpc->answer());

  ranks[0]->serve(Topic::Ring, [](int from, const Bytes& request) { return text("{} from {}", request, from); });
  EXPECT_TRUE(eventually([&] { return rpc->answer() == "early from 1"; }));
}

TEST(Control, ARequestThatIsMadeAgainNeedsNoNewConnection) {
  auto ranks = meet(2, 2);
  std::set<std::string> sockets;
  ranks[0]->serve(Topic::Rma, [&](int, const Bytes& request) {
    sockets.merge(open_sockets());
    return request;
  });
  EXPECT_EQ(ranks[1]->request_again(0, Topic::Rma, "first", kNoFault), "first");
  const std::size_t warm = sockets.size();
  for (const char* const request : {"second", "third"})
    EXPECT_EQ(ranks[1]->request_again(0, Topic::Rma, request, kNoFault), request);
  EXPECT_EQ(sockets.size(), warm);
  ranks[0].reset();
  EXPECT_TRUE(fails([&] { ranks[1]->request_again(0, Topic::Rma, "", kNoFault); }, ncclRemoteError, {"rank 0 ("}));
}

TEST(Control, OnlyRanksOfTheSameHostGetADescriptor) {
  const auto ranks = meet(3, 2);
  Descriptor memory(memfd_create("test", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(memory.get(), 1234), 0);
  ranks[0]->publish("memory", "value", std::move(memory));

  const Control::Published near = ranks[2]->look_up(0, "memory", kNoFault);
  EXPECT_EQ(lseek(near.descriptor.get(), 0, SEEK_END), 1234);
  EXPECT_EQ(fcntl(near.descriptor.get(), F_GETFD), FD_CLOEXEC);
  const Control::Published far = ranks[1]->look_up(0, "memory", kNoFault);
  EXPECT_EQ(far.value, "value");
  EXPECT_FALSE(far.descriptor);
}

TEST(Control, AFaultEndsEveryWait) {
  const auto ranks = meet(2);
  ranks[1]->publish("key", "value");
  ranks[1]->withdraw("key");
  Fault fault;
  const std::jthread raiser([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    fault.raise({ncclInvalidUsage, "aborted"});
  });
  EXPECT_TRUE(fails([&] { ranks[0]->look_up(1, "key", fault); }, ncclInvalidUsage, {"aborted"}));
  EXPECT_TRUE(fails([&] { ranks[0]->start_request(1, Topic::Ring, "")(fault); }, ncclInvalidUsage, {"aborted"}));
  EXPECT_TRUE(fails([&] { ranks[0]->all_gather("", fault); }, ncclInvalidUsage, {"aborted"}));
  EXPECT_TRUE(fails([&] { ranks[1]->all_gather("", kNoFault); }, ncclRemoteError, {"rank 0 (", "aborted"}));
}

}  // namespace
}  // namespace tutti::test
