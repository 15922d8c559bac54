#include <algorithm>

#include "harness/harness.hpp"

namespace tutti::test {
namespace {

/// Each type with each operation, for every kind of call that takes one.
Calls every_type_and_op(std::size_t bytes, int ranks, std::size_t variant) {
  Calls calls;
  for (const Kind kind : kKinds) {
    for (const ncclDataType_t type : kTypes) {
      for (const Op op : kOps) {
        Call call = varied(sized(kind, bytes, ranks, type), variant + calls.size());
        call.op = op;
        if (call.reduces() || op == Op::Sum) calls.push_back(call);
      }
    }
  }
  return calls;
}

void verify_on_shared_job(int ranks, const Calls& calls) {
  Job::shared(ranks).run([&](Rank& rank) { verify(rank, calls); });
}

TEST(Collectives, AllReduceSums) {
  Job::shared().run([](Rank& rank) {
    const auto values = rank.array<int>({rank.index, 1});
    NCCL_OK(ncclAllReduce(values.data, values.data, 2, ncclInt32, ncclSum, rank.comm, rank.stream));
    EXPECT_EQ(rank.read(values), (std::vector{rank.size() * (rank.size() - 1) / 2, rank.size()}));
  });
}

TEST(Collectives, EveryTypeAndOpIsExactWhenSmall) {
  for (const int ranks : job_sizes({1, 2, 3, 4, 8})) {
    verify_on_shared_job(ranks, every_type_and_op(777, ranks, ranks));
  }
}

TEST(Collectives, EveryTypeAndOpIsExactWhenLarger) {
  for (const int ranks : job_sizes({3})) verify_on_shared_job(ranks, every_type_and_op(70'001, ranks, 0));
}

TEST(Collectives, WorkInPlaceOrNotAtAnyAlignment) {
  for (const int ranks : job_sizes({1, 3, 4})) {
    Calls calls;
    for (const Kind kind : kKinds) {
      for (const ncclDataType_t type : {ncclUint8, ncclBfloat16, ncclFloat32, ncclFloat64}) {
        for (const std::size_t bytes : {1, 1003, 40'009}) {
          for (int variant = 0; variant < 6; ++variant)
            calls.push_back(varied(sized(kind, bytes, ranks, type), variant));
        }
      }
    }
    verify_on_shared_job(ranks, calls);
  }
}

TEST(Collectives, TakeEveryPairOfByteOffsetsAndLeaveTheBytesAroundAlone) {
  constexpr int kVector = 16, kSlot = 2700, kPairs = kVector * kVector;
  constexpr std::uint8_t kUntouched = 0xEE;
  // Ends on either side of a row's end, in both formats, and so in each slice of two shots.
  const auto count_of = [](int pair) { return (pair % 2 == 0 ? 448 : 512) * (1 + pair % 5) + pair % 37 - 18; };
  const auto value = [](int rank, int at) { return static_cast<std::uint8_t>(at % 251 + 7 * rank); };
  for (const char* const algorithm : {"line-one-shot", "line-two-shot", "staged-one-shot", "staged-two-shot"}) {
    Job(spread(), {{"TUTTI_ALGO", algorithm}}).run([&](Rank& rank) {
      std::vector<std::uint8_t> own(kSlot), expected(std::size_t{kPairs} * kSlot, kUntouched);
      for (int at = 0; at < kSlot; ++at) own[at] = value(rank.index, at);
      const auto input = rank.array(own), output = rank.array(expected);
      rank.barrier();
      for (int pair = 0; pair < kPairs; ++pair) {
        const int from = pair / kVector, to = pair * kSlot + pair % kVector;
        NCCL_OK(ncclAllReduce(input.data + from, output.data + to, count_of(pair), ncclUint8, ncclSum, rank.comm,
                              rank.stream));
        std::fill_n(expected.begin() + to, count_of(pair), 0);
        for (int peer = 0; peer < rank.size(); ++peer)
          for (int i = 0; i < count_of(pair); ++i) expected[to + i] += value(peer, from + i);
      }
      const std::vector<std::uint8_t> got = rank.read(output);
      EXPECT_EQ(std::ranges::mismatch(got, expected).in1 - got.begin(), std::ssize(got)) << algorithm;
    });
  }
}

TEST(Collectives, TakeEveryCountFromZero) {
  for (const int ranks : job_sizes({1, 2, 3})) {
    Calls calls;
    for (const Kind kind : kKinds) {
      for (int variant = 0; variant < 6; ++variant) calls.push_back(varied({.kind = kind, .count = 0}, variant));
      for (std::size_t count = 1; count <= 35; ++count) {
        for (const ncclDataType_t type : {ncclInt8, ncclFloat16}) {
          calls.push_back(varied({.kind = kind, .count = count, .type = type}, calls.size() + count));
        }
      }
    }
    verify_on_shared_job(ranks, calls);
  }
}

TEST(Collectives, ACountOfZeroNeedsNoPeer) {
  Job::shared().run([](Rank& rank) {
    if (rank.index == 0) verify(rank, {{.kind = Kind::AllReduce, .count = 0}, {.kind = Kind::AllGather, .count = 0}});
    verify(rank, {{.count = 10}});
  });
}

TEST(Collectives, TakeEveryRoot) {
  for (const int ranks : job_sizes({3, 8})) {
    Calls calls;
    for (const Kind kind : {Kind::Reduce, Kind::Broadcast, Kind::Gather, Kind::Scatter, Kind::Shift}) {
      for (int root = 0; root < ranks; ++root) {
        for (const std::size_t bytes : {100, 100'000}) {
          calls.push_back(varied(sized(kind, bytes, ranks), calls.size()));
          calls.back().root = root;
        }
      }
    }
    verify_on_shared_job(ranks, calls);
  }
}

TEST(Collectives, MessagesLargerThanAnyInboxArePipelined) {
  const int ranks = job_sizes({2}).front();
  const std::size_t bytes = (on_gpu() ? 140 : 48) * kMiB / ranks + 1234;
  Calls calls;
  for (const Kind kind : kKinds) calls.push_back(varied(sized(kind, bytes, ranks, ncclFloat32), calls.size()));
  verify_on_shared_job(ranks, calls);
}

// A rank that hears from nobody is free to run ahead, and would overwrite what a late rank has not read.
TEST(Collectives, ALateRankLosesNothing) {
  Job::shared().run([](Rank& rank) {
    for (const Kind kind : kKinds) {
      for (const int late : {0, rank.size() - 1}) {
        Batch batch(rank, Calls(40, {.kind = kind, .count = 50, .root = rank.size() - 1}));
        batch.fill(late);
        rank.barrier();
        if (rank.index == late) device().delay(std::chrono::milliseconds(3), rank.stream);
        batch.enqueue_all();
        batch.check();
      }
    }
  });
}

TEST(Collectives, OneThreadDrivesAllRanks) {
  for (const int ranks : job_sizes({2, 4})) verify_from_one_thread(Job::shared(ranks), tour(ranks));
}

TEST(Collectives, WorkOnAnyNumberOfRanks) {
  for (const int ranks : job_sizes({5, 6, 7, 9, 16, 17, 24, 65, 72})) {
    restart_clock();
    Calls calls = ranks <= 24 ? tour(ranks) : tour(ranks, {4000});
    for (Call& call : calls) call.period = 37;  // Each rank works out every rank's input.
    Job(spread(ranks)).run([&](Rank& rank) { verify(rank, calls); });
  }
}

// nccl-tests does this, and does not look at the result.
TEST(Collectives, AlltoAllOnOverlappingBuffersCompletes) {
  Job::shared().run([](Rank& rank) {
    const std::size_t count = 50'000;
    const auto same = rank.array(std::vector<int>(count * rank.size(), 7));
    NCCL_OK(ncclAlltoAll(same.data, same.data, count, ncclInt32, rank.comm, rank.stream));
    EXPECT_TRUE(rank.read(same) == std::vector<int>(same.count, 7));
  });
}

TEST(Collectives, WorkWithoutPeerAccess) {
  Job(spread(), {{"NCCL_P2P_DISABLE", "1"}}).run([](Rank& rank) {
    verify(rank, tour(rank.size(), {8, 5000, 3 * kMiB}));
  });
}

}  // namespace
}  // namespace tutti::test
