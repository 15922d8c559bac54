// Multicast and multi-node NVLink. test_nvswitch.py chooses the machine and the settings, and looks at the traffic.
#include <algorithm>
#include <cmath>

#include "machine_fixture.hpp"

namespace tutti::test {
namespace {

using Switch = Machine;
using Domain = Machine;

/// Calls that the switch can do, in turn with one that it cannot, whose kernel shares their semaphores.
Calls calls_for_the_switch(int ranks, const std::vector<std::size_t>& sizes) {
  Calls calls;
  for (const std::size_t bytes : sizes) {
    for (const Kind kind : {Kind::AllReduce, Kind::ReduceScatter, Kind::AllGather, Kind::Broadcast, Kind::Reduce}) {
      for (const ncclDataType_t type : {ncclBfloat16, ncclFloat16, ncclFloat32}) {
        calls.push_back(varied(sized(kind, bytes, ranks, type), mix(bytes, calls.size()) % 6));
        calls.back().values = Values::Whole;
      }
    }
  }
  return calls;
}

Calls aligned_alike(Calls calls) {
  for (Call& call : calls)
    if (call.alignment == Alignment::PerRank) call.alignment = Alignment::Full;
  return calls;
}

void use_the_switch(Rank& rank) {
  verify(rank, calls_for_the_switch(rank.size(), {2, 4096, 70'001, 1'000'000}));
  Batch batch(rank, calls_for_the_switch(rank.size(), {3000}));
  const Graph& graph = rank.capture([&] { batch.enqueue_all(); });
  for (int replay = 0; replay < 2; ++replay) {
    batch.fill(replay);
    graph.launch(rank.stream);
    batch.check();
  }
  for (int turn = 0; turn < 2; ++turn)  // The second takes the first one's place in the multicast object.
    in_a_window(rank, [&](ncclWindow_t) {
      verify(rank, aligned_alike(calls_for_the_switch(rank.size(), {2, 4096, 70'001, 1 << 18})));
    });
}

TEST_F(Switch, DoesEveryCallThatItCan) { run_on_every_gpu(use_the_switch); }

TEST_F(Switch, DoesThemInProcesses) { run_in_processes(use_the_switch); }

TEST_F(Switch, NeedsOnlyOneBlockResident) {
  sim::limit_resident_blocks(1);
  run_on_every_gpu([](Rank& rank) { verify(rank, calls_for_the_switch(rank.size(), {500'000})); });
}

/// The stand-in's order of addition depends on the GPU that asks.
TEST_F(Switch, GivesEveryRankTheSameBitsThoughNotTheUsualOnes) {
  constexpr int kCount = 100'000;
  const int ranks = whole_machine().size();
  const auto term = [](int rank, int index) { return static_cast<float>(mix(rank, index) % 100'003) / 977; };
  std::vector<float> usual(kCount);
  for (int rank = 0; rank < ranks; ++rank)
    for (int index = 0; index < kCount; ++index) usual[index] += term(rank, index);

  std::vector<std::vector<float>> plain(ranks), in_windows(ranks);
  run_on_every_gpu([&](Rank& rank) {
    const auto sum = [&] {
      std::vector<float> own(kCount);
      for (int index = 0; index < kCount; ++index) own[index] = term(rank.index, index);
      const Array<float> values = rank.array(own);
      NCCL_OK(ncclAllReduce(values.data, values.data, kCount, ncclFloat32, ncclSum, rank.comm, rank.stream));
      return rank.read(values);
    };
    plain[rank.index] = sum();
    in_a_window(rank, [&](ncclWindow_t) { in_windows[rank.index] = sum(); });
  });
  for (const auto& results : {plain, in_windows}) {
    EXPECT_EQ(std::ranges::count(results, results[0]), ranks);
    EXPECT_FALSE(results[0] == usual);
    EXPECT_TRUE(std::ranges::equal(results[0], usual, [](float a, float b) { return std::abs(a - b) <= 1e-6 * b; }));
  }
}

/// The stand-in aborts if a kernel touches the multicast address of a rank that has unbound its memory.
TEST_F(Switch, IsNotUsedOnceARankHasLeft) {
  for (const Kind kind : {Kind::AllReduce, Kind::ReduceScatter, Kind::AllGather, Kind::Broadcast}) {
    for (const bool has_called : {false, true}) {
      Job job(whole_machine());
      std::deque<Batch> batches;
      for (int rank = 0; rank < job.size(); ++rank) batches.emplace_back(job[rank], Calls{{.kind = kind, .count = 64}});
      if (has_called) batches.back().enqueue_all();
      NCCL_OK(ncclCommAbort(std::exchange(job[job.size() - 1].comm, nullptr)));
      job.run([&](Rank& rank) {
        if (rank.comm == nullptr) return;
        try {
          batches[rank.index].enqueue_all();
        } catch (const Failure&) {  // It has heard already.
        }
        device().wait(rank.stream);
        ncclResult_t state = ncclSuccess;
        ncclCommGetAsyncError(rank.comm, &state);
        EXPECT_EQ(state, ncclRemoteError) << name(kind);
        ncclCommAbort(std::exchange(rank.comm, nullptr));
      });
    }
  }
}

TEST_F(Switch, IsNotUsedOnceARankHasLeftWhileAnotherWasLate) {
  Job job(whole_machine());
  std::deque<Batch> batches;
  for (int rank = 0; rank < job.size(); ++rank) batches.emplace_back(job[rank], Calls{{.count = 64}});
  for (int rank = 0; rank < job.size() - 1; ++rank) batches[rank].enqueue_all();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  NCCL_OK(ncclCommAbort(std::exchange(job[0].comm, nullptr)));
  batches.back().enqueue_all();
  job.run([&](Rank& rank) {
    if (rank.comm == nullptr) return;
    device().wait(rank.stream);
    EXPECT_EQ(async_error(rank.comm), ncclRemoteError);
    ncclCommAbort(std::exchange(rank.comm, nullptr));
  });
}

TEST_F(Switch, LetsARankLeaveAsSoonAsItsCallHasEnded) {
  for (const Kind kind : {Kind::AllReduce, Kind::ReduceScatter, Kind::AllGather, Kind::Broadcast}) {
    run_on_every_gpu([&](Rank& rank) {
      verify(rank, {{.kind = kind, .count = 10'000, .values = Values::Whole}});
      NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    });
  }
}

void make_a_large_all_reduce(Rank& rank) {
  count_traffic_from_here(rank);
  verify(rank, {{.count = 4 * kMiB, .in_place = true, .values = Values::Whole}});
}

TEST_F(Switch, MakesALargeAllReduce) { run_on_every_gpu(make_a_large_all_reduce); }

TEST_F(Switch, MakesALargeAllReduceInAWindow) {
  run_on_every_gpu([](Rank& rank) {
    in_a_window(
        rank, [&](ncclWindow_t) { make_a_large_all_reduce(rank); }, 18 * kMiB);
  });
}

/// Lighter than do_everything, for a whole rack. Each rank sends to the next host's, and puts to the next rank.
TEST_F(Domain, CarriesCollectivesSendsAndPuts) {
  run_on_every_gpu([](Rank& rank) {
    in_a_window(
        rank,
        [&](ncclWindow_t window) {
          count_traffic_from_here(rank);
          put_to_the_next_rank(rank, window);
        },
        2 * kMiB);
    for (const std::size_t bytes : {8, 300'000})
      for (const Kind kind : {Kind::AllReduce, Kind::ReduceScatter, Kind::AllGather, Kind::Broadcast, Kind::Reduce})
        verify(rank, {sized(kind, bytes, rank.size(), ncclFloat32)});
    verify(rank, {{.kind = Kind::Shift, .count = kMiB, .type = ncclUint8, .root = 4}});
  });
}

/// The receiver maps each sender's ring by a handle that lasts only as long as the sender's communicator.
TEST_F(Domain, DeliversWhatARankSentBeforeItLeft) {
  for (int turn = 0; turn < 5; ++turn) {
    run_on_every_gpu([](Rank& rank) {
      const Array<int> values = rank.array(std::vector(rank.size(), rank.index));
      if (rank.index == 0) {
        grouped([&] {
          for (int peer = 1; peer < rank.size(); ++peer)
            NCCL_OK(ncclRecv(values.data + peer, 1, ncclInt32, peer, rank.comm, rank.stream));
        });
        EXPECT_EQ(rank.read(values).back(), rank.size() - 1);
      } else {
        NCCL_OK(ncclSend(values.data, 1, ncclInt32, 0, rank.comm, rank.stream));
      }
      device().wait(rank.stream);
      NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    });
  }
}

}  // namespace
}  // namespace tutti::test
