// Programs for two ranks whose calls meet in awkward orders.
#pragma once
#include "harness/harness.hpp"

namespace tutti::test {

inline void maybe_grouped(bool group, const Action& calls) { group ? grouped(calls) : calls(); }

inline void add_up(const Member& member, Array<int> values, cudaStream_t stream) {
  NCCL_OK(ncclAllReduce(values.data, values.data, values.count, ncclInt32, ncclSum, member.comm, stream));
}

inline void pass(const Rank& rank, Array<int> values, int sender) {
  NCCL_OK(rank.index == sender ? ncclSend(values.data, values.count, ncclInt32, 1 - sender, rank.comm, rank.stream)
                               : ncclRecv(values.data, values.count, ncclInt32, sender, rank.comm, rank.stream));
}

/// A second communicator of the same ranks.
inline const Member& twin_of(Rank& rank) {
  ncclComm_t made = nullptr;
  NCCL_OK(ncclCommSplit(rank.comm, 0, rank.index, &made, nullptr));
  const Member& twin = rank.adopt(made, rank.index, rank.layout);
  rank.barrier();
  return twin;
}

/// Rank 0 groups an all-reduce with a send or a receive. Rank 1 makes the matching calls, grouped or not.
inline void mix_in_every_order(Rank& rank, std::size_t count) {
  const auto sum = rank.array(std::vector<int>(count)), sent = rank.array(std::vector<int>(count));
  for (int way = 0; way < 16; ++way) {
    const int sender = way % 2;
    const bool passes_first = (way & (rank.index == 0 ? 2 : 4)) != 0;
    rank.write(sum, std::vector<int>(count, way));
    rank.write(sent, std::vector<int>(count, rank.index == sender ? way : -1));
    maybe_grouped(rank.index == 0 || way >= 8, [&] {
      if (passes_first) pass(rank, sent, sender);
      add_up(rank, sum, rank.stream);
      if (!passes_first) pass(rank, sent, sender);
    });
    EXPECT_TRUE(rank.read(sum) == std::vector<int>(count, 2 * way)) << way;
    EXPECT_TRUE(rank.read(sent) == std::vector<int>(count, way)) << way;
  }
}

/// In each of these a rank's first block waits for something that its peer does only after our last block has run.
inline void make_calls_that_need_every_block(Rank& rank) {
  Calls calls = tour(rank.size(), {8, 20'000, 100'000});
  std::erase_if(calls, [](const Call& call) { return call.kind == Kind::Shift; });
  Batch batch(rank, calls);
  batch.fill();
  maybe_grouped(rank.index == 0, [&] { batch.enqueue_all(); });
  batch.check();

  const std::size_t count = 9 * kMiB / 4;
  const std::array buffers{rank.array(std::vector<int>(count)), rank.array(std::vector<int>(count))};
  for (const bool peer_groups : {true, false}) {
    for (const int sender : {0, 1}) rank.write(buffers.at(sender), std::vector<int>(count, rank.index + 1));
    maybe_grouped(rank.index == 0 || peer_groups, [&] {
      for (const int sender : {0, 1}) pass(rank, buffers.at(sender), sender);
    });
    for (const int sender : {0, 1}) EXPECT_TRUE(rank.read(buffers.at(sender)) == std::vector<int>(count, sender + 1));
  }
  verify(rank, tour(rank.size(), {1'500'000}));
}

}  // namespace tutti::test
