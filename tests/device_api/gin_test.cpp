// GIN's proxy backend, driven by each release's device code.
#include <cstring>
#include <thread>

#include "fixtures.hpp"

namespace tutti::test {
namespace {

using Gins = OnEachRelease;
INSTANTIATE_TEST_SUITE_P(Headers, Gins, testing::ValuesIn(kReleasesWithGin), name_of_release);

TEST_P(Gins, AnAllToAllArrivesBeforeItsSignalsInEachContext) {
  constexpr std::size_t kBytes = 70001;
  Job::shared().run([&](Rank& rank) {
    const Window sources(rank, kBytes * rank.size());  // Before GIN is first asked for,
    const DevComm comm(rank, release(), {.connection = Connection::Full, .contexts = 3, .signals = 2, .counters = 2});
    const Window targets(rank, 3 * kBytes * rank.size());  // and after.
    for (int context = 0; context < 3; ++context) {
      const std::unique_ptr<Gin> gin = comm->gin(context);
      for (int peer = 0; peer < rank.size(); ++peer) {
        write(sources.data + peer * kBytes, pattern(kBytes, 10000 * context + 100 * rank.index + peer));
        gin->put(peer, targets.at((context * rank.size() + rank.index) * kBytes), sources.at(peer * kBytes), kBytes,
                 {.signal = 1, .counter = 1});
      }
      EXPECT_EQ(gin->wait_for_signal(1, rank.size()), rank.size());
      for (int peer = 0; peer < rank.size(); ++peer)
        EXPECT_TRUE(read(targets.data + (context * rank.size() + peer) * kBytes, kBytes) ==
                    pattern(kBytes, 10000 * context + 100 * peer + rank.index));
      EXPECT_EQ(gin->wait_for_counter(1, rank.size()), rank.size());
      EXPECT_EQ(gin->wait_for_signal(0, 0) + gin->wait_for_counter(0, 0), 0);
    }
  });
}

TEST_P(Gins, ValuesAndSignalsKeepAllTheirBits) {
  constexpr std::uint64_t kWide = 0x7edc'ba98'7654'3210;
  Job::shared().run([&](Rank& rank) {
    const Window window(rank, 64);
    const DevComm comm(rank, release(), {.connection = Connection::Full, .signals = 300});
    const std::unique_ptr<Gin> gin = comm->gin(0);
    gin->put_value(next(rank), window.at(8), ~kWide + rank.index);
    gin->put_short(next(rank), window.at(3), 0xbeef);
    gin->signal(next(rank), 299, kWide);
    EXPECT_EQ(gin->wait_for_signal(299, 1), kWide);
    std::uint64_t words[2];
    std::memcpy(words, window.data, sizeof words);
    EXPECT_EQ(words[0], 0xbeefULL << 24);
    EXPECT_EQ(words[1], ~kWide + previous(rank));

    gin->reset_signal(299);
    rank.barrier();
    gin->put(next(rank), window.at(16), window.at(8), 8, {.signal = 299, .add = 5});
    EXPECT_EQ(gin->wait_for_signal(299, 5), 5);
  });
}

TEST_P(Gins, SignalsInAWindowAddUpFromAllRanks) {
  Job::shared().run([&](Rank& rank) {
    const Window window(rank, 64);
    const DevComm comm(rank, release(), {.connection = Connection::Full, .signals = 1});
    const std::unique_ptr<Gin> gin = comm->gin(0);
    for (int turn = 0; turn < 20; ++turn)
      for (int peer = 0; peer < rank.size(); ++peer) gin->signal(peer, window.at(24), 3);
    EXPECT_EQ(gin->wait_for_signal(window.at(24), 60 * rank.size()), 60 * rank.size());
  });
}

TEST_P(Gins, GetsHaveLandedAfterAFlush) {
  constexpr std::size_t kBytes = 600 * kKiB + 3;
  Job::shared().run([&](Rank& rank) {
    const Window source(rank, kBytes + 1), target(rank, kBytes * rank.size());
    write(source.data + 1, pattern(kBytes, rank.index));
    const DevComm comm(rank, release(), {.connection = Connection::Full, .contexts = 2});
    const std::unique_ptr<Gin> gin = comm->gin(1);
    for (int peer = 0; peer < rank.size(); ++peer) gin->get(peer, target.at(peer * kBytes), source.at(1), kBytes);
    gin->flush();
    for (int peer = 0; peer < rank.size(); ++peer)
      EXPECT_TRUE(read(target.data + peer * kBytes, kBytes) == pattern(kBytes, peer));
    rank.barrier();
  });
}

TEST_P(Gins, EveryKindOfBarrierFollowsThePutsBeforeIt) {
  // Before 2.31 a barrier needs a thread for each peer, and here a kernel has one.
  Job::shared(release() < "2.31" ? 2 : options().ranks).run([&](Rank& rank) {
    const Window window(rank, 4096);
    for (const Connection connection : {Connection::Full, Connection::Rail}) {
      const bool is_full = connection == Connection::Full;
      const DevComm comm(rank, release(),
                         {.hybrid_barriers = 2,
                          .rail_barriers = 2,
                          .world_barriers = is_full ? 2 : 0,
                          .connection = connection,
                          .contexts = 2,
                          .signals = 1,
                          .own_barriers = 2});
      std::vector barriers{Barrier::Rail, Barrier::Hybrid};
      if (is_full) barriers.insert(barriers.end(), {Barrier::World, Barrier::OwnGin});
      const int step = comm->teams()[2].stride;                           // To the next rank of the rail.
      if (step == rank.size() && release() < "2.30.7") barriers.clear();  // Its barriers leave out puts to oneself.
      std::uint64_t seed = 0;
      for (const Barrier barrier : barriers) {
        for (int turn = 0; turn < 4; ++turn, seed += 100) {
          write(window.data, pattern(1000, seed + rank.index));
          comm->gin(1)->put((rank.index + step) % rank.size(), window.at(2000), window.at(0), 1000);
          comm->sync(barrier, turn % 2, 1);
          EXPECT_TRUE(read(window.data + 2000, 1000) ==
                      pattern(1000, seed + (rank.index + rank.size() - step) % rank.size()));
          comm->gin(1)->flush();
          comm->sync(barrier, turn % 2, 1);
        }
      }
      comm->sync(Barrier::Hybrid, 1);
      EXPECT_EQ(comm->gin(1)->wait_for_signal(0, 0), 0);
      rank.barrier();
    }
  });
}

using GinLoad = OnNewest;

TEST_F(GinLoad, ASignalFollowsMorePutsThanAQueueOrARingHolds) {
  constexpr std::size_t kBytes = 9 * kMiB;
  Job::shared().run([&](Rank& rank) {
    const Window source(rank, kBytes), target(rank, kBytes), fetched(rank, kBytes);
    const DevComm comm(rank, kNewest, {.connection = Connection::Full, .signals = 1});
    const std::unique_ptr<Gin> gin = comm->gin(0);
    const int peer = (rank.index + rank.size() / 2) % rank.size();
    const int sender = (rank.index + rank.size() - rank.size() / 2) % rank.size();
    const Data own = pattern(kBytes, rank.index);
    write(source.data, own);
    std::size_t at = 0;
    for (std::uint64_t piece = 0; piece < 700; ++piece) {
      const std::size_t bytes = mix(options().seed, piece) % 9000;
      gin->put(peer, target.at(at), source.at(at), bytes);
      at += bytes;
    }
    gin->put(peer, target.at(at), source.at(at), kBytes - at);
    gin->signal(peer, 0, 1);
    gin->flush();
    std::memset(source.data, 0, kBytes);  // The flush has freed it.
    gin->wait_for_signal(0, 1);
    EXPECT_TRUE(read(target.data, kBytes) == pattern(kBytes, sender));
    rank.barrier();
    gin->get(peer, fetched.at(0), target.at(0), kBytes);
    gin->flush();
    EXPECT_TRUE(read(fetched.data, kBytes) == own);
    rank.barrier();
  });
}

TEST_F(GinLoad, ThreadsShareAQueue) {
  constexpr int kThreads = 3, kEach = 200;
  Job::shared().run([&](Rank& rank) {
    const DevComm comm(rank, kNewest, {.connection = Connection::Full, .signals = 1});
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < kThreads; ++thread)
      threads.emplace_back([&] {
        for (int turn = 0; turn < kEach; ++turn) comm->gin(0)->signal(next(rank), 0, 2);
      });
    EXPECT_EQ(comm->gin(0)->wait_for_signal(0, 2 * kThreads * kEach), 2 * kThreads * kEach);
  });
}

}  // namespace
}  // namespace tutti::test
