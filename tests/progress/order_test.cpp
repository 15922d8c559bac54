// The calls in a group do not wait for each other, whichever order the peers make theirs in.
#include "order.hpp"

namespace tutti::test {
namespace {

TEST(Order, AGroupedSendAndAllReduceMeetAPeersInEitherOrder) {
  for (const int hosts : {1, 2}) {
    Job(Layout::even(2, hosts), several_channels()).run([](Rank& rank) {
      for (const std::size_t count : {1UL, 5 * kMiB / 4}) mix_in_every_order(rank, count);
    });
  }
}

TEST(Order, APeerMayReceiveBetweenAGroupsCollectives) {
  Job(spread(2)).run([](Rank& rank) {
    const auto first = rank.array<int>({1}), second = rank.array<int>({2}), sent = rank.array<int>({rank.index});
    maybe_grouped(rank.index == 0, [&] {
      add_up(rank, first, rank.stream);
      pass(rank, sent, /*sender=*/1);
      add_up(rank, second, rank.stream);
    });
    EXPECT_EQ(rank.read(first)[0] + rank.read(second)[0], 6);
    EXPECT_EQ(rank.read(sent)[0], 1);
  });
}

TEST(Order, ASendOfWhatTheGroupHasReducedSendsTheResult) {
  Job(spread(2)).run([](Rank& rank) {
    const auto sum = rank.array(std::vector<int>(1000, 4)), copy = rank.array(std::vector<int>(1000, 0));
    grouped([&] {
      add_up(rank, sum, rank.stream);
      pass(rank, rank.index == 0 ? sum : copy, /*sender=*/0);
    });
    EXPECT_EQ(rank.read(rank.index == 0 ? sum : copy).back(), 8);
  });
}

// Across hosts a large all-to-all goes by sends and receives too.
TEST(Order, ASendAndItsReceiveMayLieOnEitherSideOfAnAllToAll) {
  Job(Layout{{0, 0, 1}}).run([](Rank& rank) {
    const std::array values{rank.array<int>({0}), rank.array<int>({0}), rank.array<int>({0})};
    Batch batch(rank, {{.count = 10}, {.kind = Kind::AlltoAll, .count = 100'000}, {.count = 20}});
    for (int way = 0; way < 8; ++way) {
      const auto exchange = [&] {
        for (int peer = 1; peer < 3; ++peer) {
          if (rank.index == 0) NCCL_OK(ncclSend(values[0].data, 1, ncclInt32, peer, rank.comm, rank.stream));
          if (rank.index == peer) NCCL_OK(ncclRecv(values[peer].data, 1, ncclInt32, 0, rank.comm, rank.stream));
        }
      };
      const bool exchanges_first = (way & (rank.index == 0 ? 1 : 2)) != 0;
      rank.write(values[0], {way});
      batch.fill(way);
      maybe_grouped(rank.index == 0 || way >= 4, [&] {
        if (exchanges_first) exchange();
        batch.enqueue_all();
        if (!exchanges_first) exchange();
      });
      batch.check();
      EXPECT_EQ(rank.read(values[rank.index])[0], way);
    }
  });
}

TEST(Order, AMixedGroupReplays) {
  Job(spread(2)).run([](Rank& rank) {
    const auto sum = rank.array<int>({1}), sent = rank.array<int>({0});
    const Graph& graph = rank.capture([&] {
      maybe_grouped(rank.index == 0, [&] {
        pass(rank, sent, /*sender=*/1);
        add_up(rank, sum, rank.stream);
      });
    });
    for (int replay = 1; replay <= 3; ++replay) {
      rank.write(sent, {replay * rank.index});
      graph.launch(rank.stream);
      EXPECT_EQ(rank.read(sum)[0], 1 << replay);
      EXPECT_EQ(rank.read(sent)[0], replay);
    }
  });
}

TEST(Order, AGroupMayNameCommunicatorsInAnyOrderOnOneStream) {
  Job(spread(2)).run([](Rank& rank) {
    const std::array<const Member*, 2> members{&rank, &twin_of(rank)};
    for (const bool peer_groups : {true, false}) {
      const std::array sums{rank.array<int>({1}), rank.array<int>({10})};
      maybe_grouped(rank.index == 0 || peer_groups, [&] {
        for (const int which : {rank.index, 1 - rank.index}) add_up(*members.at(which), sums.at(which), rank.stream);
      });
      EXPECT_EQ(rank.read(sums[0])[0], 2);
      EXPECT_EQ(rank.read(sums[1])[0], 20);
    }
  });
}

TEST(Order, CommunicatorsThatWorkOnTheSameMemoryKeepTheirOrderOnAStream) {
  SKIP_WITHOUT_GPU();
  Job(spread(2)).run([](Rank& rank) {
    const Member& twin = twin_of(rank);
    const auto sum = rank.array(std::vector<int>(kMiB, 1));
    grouped([&] {
      add_up(twin, sum, rank.stream);
      add_up(rank, sum, rank.stream);
    });
    EXPECT_EQ(rank.read(sum), std::vector<int>(kMiB, 4));
  });
}

// The host backend runs one block at a time, as a GPU with room for only one would.
TEST(OneBlockAtATime, SendsAndCollectivesEnd) {
  if (on_gpu()) GTEST_SKIP() << "the GPU has its own test of this";
  Job(spread(2), {{"NCCL_MAX_CTAS", "4"}}).run(make_calls_that_need_every_block);
}

}  // namespace
}  // namespace tutti::test
