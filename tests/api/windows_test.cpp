// Symmetric windows, in which collectives work on the peers' buffers directly.
#include "harness/harness.hpp"

namespace tutti::test {
namespace {

constexpr std::size_t kWindowBytes = 16 * kMiB;

ncclWindow_t open_window(Rank& rank, MemoryKind kind = MemoryKind::Library) {
  ncclWindow_t window = register_window(rank, kWindowBytes, kind);
  rank.barrier();
  return window;
}

void close_window(Rank& rank, ncclWindow_t window) {
  rank.barrier();
  NCCL_OK(ncclCommWindowDeregister(rank.comm, window));
  rank.barrier();
}

/// A symmetric window's users promise the same offsets on every rank.
Calls symmetric(Calls calls) {
  for (Call& call : calls) {
    if (call.alignment == Alignment::PerRank) call.alignment = Alignment::Alike;
  }
  return calls;
}

Variables direct() { return several_channels({{"TUTTI_ALGO", "direct"}}); }

TEST(Windows, DirectGivesTheSameBitsForEveryCallTypeAndOp) {
  for (const int ranks : job_sizes({1, 3, 8})) {
    Calls calls = tour(ranks, {0, 1, 333, 20'011, 1'200'007});
    for (const Kind kind : kKinds) {
      for (int variant = 0; variant < 6; ++variant) calls.push_back(varied(sized(kind, 9001, ranks), variant));
    }
    for (const ncclDataType_t type : kTypes) {
      for (const Op op : kOps) {
        const Kind kind = kReductions.at(mix(calls.size(), 0) % kReductions.size());
        calls.push_back(varied({.kind = kind, .count = 1001, .type = type, .op = op}, calls.size()));
      }
    }
    Job(spread(ranks), direct()).run([&](Rank& rank) {
      ncclWindow_t window = open_window(rank);
      verify(rank, symmetric(calls));
      close_window(rank, window);
    });
  }
}

TEST(Windows, ALargeBroadcastIsRelayedFromAnyRoot) {
  for (const int ranks : job_sizes({3, 4, 8})) {
    Calls calls;
    for (int root = 0; root < ranks; ++root) {
      const std::size_t bytes = std::array{512 * kKiB, 512 * kKiB + 1, 7 * kMiB + 3}.at(root % 3);
      calls.push_back(varied({.kind = Kind::Broadcast, .count = bytes, .type = ncclUint8}, ranks + root));
      calls.back().root = root;
    }
    // With one block, even these sizes go in several parts.
    for (const Variables& variables : {direct(), Variables{{"TUTTI_ALGO", "direct"}, {"NCCL_MAX_CTAS", "1"}}}) {
      Job(spread(ranks), variables).run([&](Rank& rank) {
        ncclWindow_t window = open_window(rank);
        verify(rank, symmetric(calls));
        close_window(rank, window);
      });
    }
  }
}

TEST(Windows, MixWithPlainBuffersUnderTheTunersChoice) {
  Job::shared().run([](Rank& rank) {
    Batch plain(rank, tour(rank.size()));
    ncclWindow_t window = open_window(rank);
    Batch inside(rank, symmetric(tour(rank.size(), {8, 5000, 700'000})));
    const Graph& graph = rank.capture([&] {
      for (std::size_t i = 0; i < plain.size(); ++i) {
        inside.enqueue(i, rank.stream);
        plain.enqueue(i, rank.stream);
      }
    });
    for (int replay = 0; replay < 2; ++replay) {
      plain.fill(replay);
      inside.fill(replay);
      graph.launch(rank.stream);
      plain.check();
      inside.check();
    }
    close_window(rank, window);
  });
}

TEST(Windows, APeerHasFinishedReadingWhenACallCompletes) {
  Job(spread(), direct()).run([](Rank& rank) {
    ncclWindow_t window = open_window(rank);
    Calls calls;
    for (int i = 0; i < 40; ++i) calls.push_back(sized(kCollectives.at(i % kCollectives.size()), 100'000, rank.size()));
    Batch batch(rank, calls);
    batch.expect_overwritten_inputs();
    batch.fill();
    for (std::size_t i = 0; i < batch.size(); ++i) {
      batch.enqueue(i, rank.stream);
      batch.overwrite_input(i, rank.stream);
    }
    batch.check();
    close_window(rank, window);
  });
}

TEST(Windows, AreRegisteredByOneThreadInAGroupAndDeregisteredOneByOne) {
  Job job(spread(), direct());
  std::vector<Memory> memories;
  std::vector<ncclWindow_t> windows(job.size());
  grouped([&] {
    for (int rank = 0; rank < job.size(); ++rank) {
      std::byte* const data = memories.emplace_back(device().allocate(kWindowBytes, MemoryKind::Library)).data.get();
      job[rank].memory = {data, kWindowBytes};
      NCCL_OK(ncclCommWindowRegister(job[rank].comm, data, kWindowBytes, &windows[rank], NCCL_WIN_COLL_SYMMETRIC));
    }
  });
  verify_from_one_thread(job, symmetric(tour(job.size())));
  for (int rank = 0; rank < job.size(); ++rank) {
    void* start = nullptr;
    NCCL_OK(ncclWinGetUserPtr(job[rank].comm, windows[rank], &start));
    EXPECT_EQ(start, memories[rank].data.get());
    NCCL_OK(ncclCommWindowDeregister(job[rank].comm, windows[rank]));
  }
}

TEST(Windows, MemoryThatCannotBeSharedStillGivesRightResults) {
  Job(spread(), direct()).run([](Rank& rank) {
    ncclWindow_t window = open_window(rank, rank.index == 1 ? MemoryKind::Plain : MemoryKind::Library);
    verify(rank, symmetric(tour(rank.size())));
    close_window(rank, window);
  });
}

// vLLM and SGLang free without deregistering, and the next allocation often has the same address.
TEST(Windows, AFreedWindowIsNotMistakenForItsSuccessor) {
  Job job(spread(), direct());
  job.run([](Rank& rank) {
    open_window(rank);
    verify(rank, symmetric(tour(rank.size(), {50'000})));
  });
  job.run([](Rank& rank) {
    rank.memory = {rank.allocate(kWindowBytes, MemoryKind::Library).data.get(), kWindowBytes};
    verify(rank, symmetric(tour(rank.size(), {60'000})));
  });
}

}  // namespace
}  // namespace tutti::test
