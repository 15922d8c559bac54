// Communicators that are put in the state of having run for days.
#include "../watchdog/captured_stderr.hpp"
#include "crew.hpp"

namespace tutti::test {
namespace {

constexpr int kRanks = 4;
constexpr std::uint64_t k2To31 = std::uint64_t{1} << 31, k2To32 = std::uint64_t{1} << 32;

std::uint64_t* local(const Rank& rank, std::size_t offset) {
  return rank.resources().workspace->at<std::uint64_t>(offset);
}

void fill_local(const Rank& rank, std::size_t begin, std::size_t end, const std::vector<std::uint64_t>& pattern) {
  rank.fill(local(rank, begin), local(rank, end), pattern);
}

void fill_shared(const Rank& rank, std::size_t begin, std::size_t end, const std::vector<std::uint64_t>& pattern) {
  const std::byte* const memory = rank.resources().memory.of(rank.resources().control.rank());
  rank.fill(memory + begin, memory + end, pattern);
}

void fill_network_semaphores(const Rank& rank, std::uint64_t count) {
  RemoteMemory& remote = *rank.resources().remote;
  const std::uint64_t* const first =
      remote.connector((rank.number + kRanks / 2) % kRanks, BoxOffsets{}, BoxOffsets{}).semaphores;
  const std::size_t end =
      remote.ring_semaphores(RingSet::Bulk, rank.resources().plan.network_rings.count(RingSet::Bulk));
  rank.fill(first, first + end / sizeof count, {count});
}

/// As if every channel had been through `count` rounds, every ring had carried `count` rows, and every sequence of the
/// log had `count` calls.
void age(const Crew& crew, std::uint64_t count) {
  std::vector<std::uint64_t> cursor(sizeof(Cursor) / sizeof count);
  cursor[offsetof(Cursor, position) / sizeof count] = count;
  std::vector<std::uint64_t> direct{count << DirectMesh::kPlacementBits, count};
  direct.resize(DirectMesh::kWordsPerPair);
  for (const Rank& rank : crew.ranks) {
    const auto& own = rank.resources().plan.local;
    fill_local(rank, own.log_counters + sizeof count, own.neighbour_cursors, {count});
    fill_local(rank, own.neighbour_cursors, own.network_cursors, cursor);
    fill_local(rank, own.network_cursors, own.table, cursor);
    fill_local(rank, own.mailbox_cursors, own.collective_table, cursor);
    const auto& shared = rank.resources().plan.shared;
    fill_shared(rank, shared.staged_semaphores, shared.rings, {count});
    fill_shared(rank, shared.direct_semaphores, shared.ring_semaphores, direct);
    if (rank.resources().remote) fill_network_semaphores(rank, count);
  }
}

Crew crew_using(const std::string& algorithm, int hosts = 1) {
  return Crew(kRanks, [&](Rank& rank) {
    rank.settings.algorithm = algorithm;
    rank.settings.host_id = text("host{}", rank.number * hosts / kRanks);
  });
}

enum class Counter { Packet, Staged, Direct, TopLevel, Mailbox, NeighbourRing, NetworkRing };

struct Path {
  const char* name;
  const char* algorithm;
  Counter counter;

  int hosts() const {
    return counter == Counter::TopLevel || counter == Counter::Mailbox || counter == Counter::NetworkRing ? 2 : 1;
  }
  bool is_ring() const { return counter == Counter::NeighbourRing || counter == Counter::NetworkRing; }

  /// Of rank 0's first channel, in its local memory.
  std::size_t offset(const MemoryPlan& plan) const {
    if (counter == Counter::Packet) return plan.local.packet_rounds;
    if (counter == Counter::Staged) return plan.local.staged_rounds;
    if (counter == Counter::Direct) return plan.local.direct_rounds;
    if (counter == Counter::TopLevel) return plan.local.staged_rounds + plan.limit.count * sizeof(std::uint64_t);
    if (counter == Counter::Mailbox) return plan.local.mailbox_cursors;
    if (counter == Counter::NeighbourRing)
      return plan.local.neighbour_cursors + sizeof(Cursor) * 2 * plan.ring_channels;
    const NetworkRingPlan& rings = plan.network_rings;
    const RingSet set = rings.is_bulk(Rank::kBufferBytes) ? RingSet::Bulk : RingSet::Sends;
    return plan.local.network_cursors + (2 * rings.first_channel(set, 0) + rings.shape(set).channels) * sizeof(Cursor);
  }
};

constexpr Path kPaths[] = {
    {"packet_one_shot", "packet-one-shot", Counter::Packet},
    {"packet_two_shot", "packet-two-shot", Counter::Packet},
    {"line_one_shot", "line-one-shot", Counter::Packet},
    {"line_two_shot", "line-two-shot", Counter::Packet},
    {"staged_one_shot", "staged-one-shot", Counter::Staged},
    {"staged_two_shot", "staged-two-shot", Counter::Staged},
    {"direct", "direct", Counter::Direct},
    {"levels", "levels", Counter::TopLevel},
    {"line_levels", "line-two-shot", Counter::TopLevel},
    {"packet_levels", "packet-one-shot", Counter::TopLevel},
    {"mailboxes", "", Counter::Mailbox},
    {"line_rings", "line", Counter::NeighbourRing},
    {"plain_rings", "packet", Counter::NeighbourRing},
    {"network_rings", "", Counter::NetworkRing},
};

class Counters : public testing::TestWithParam<std::tuple<Path, int>> {};

TEST_P(Counters, CrossAPowerOfTwoWithRightResults) {
  const auto& [path, power] = GetParam();
  const std::uint64_t boundary = std::uint64_t{1} << power;
  Crew crew = crew_using(path.algorithm, path.hosts());
  ASSERT_TRUE(crew.has_met());
  if (path.counter == Counter::Direct) {
    on_threads(kRanks, [&](int number) {
      const Rank& rank = crew.ranks[number];
      rank.engine->windows().add(rank.buffers->data(), 2 * Rank::kBufferBytes, WindowUse::Symmetric, *rank.fault);
    });
  }
  age(crew, boundary - 3);

  // The last call sends a ring's channels all the way round, so that credit has to come back.
  const std::size_t sizes[] = {17, 1, 17, 1000, 17, 1, 17, 1, path.is_ring() ? Rank::kBufferBytes / 4 : 3000};
  for (int call = 0; call < std::ssize(sizes); ++call) {
    const bool broadcasts = call % 3 == 1 || path.counter == Counter::Mailbox;
    const Kind kind = path.is_ring() ? Kind::Send : broadcasts ? Kind::Broadcast : Kind::AllReduce;
    ASSERT_TRUE(crew.run({kind, sizes[call]}, call % kRanks));
  }
  const Rank& first = crew.ranks[0];
  const std::uint64_t* const counters = local(first, path.offset(first.resources().plan));
  // On a GPU the first warp of a small call is the one that logs, and the second is its first channel.
  const bool follows_logger = path.counter == Counter::Packet && first.device->info().backend == Backend::Cuda;
  EXPECT_GT(first.read(counters + (follows_logger ? 1 : 0)), boundary + 2);
}

/// Narrow packets are refreshed every 2^29 rounds.
INSTANTIATE_TEST_SUITE_P(, Counters, testing::Combine(testing::ValuesIn(kPaths), testing::Values(29, 31, 32)),
                         [](const auto& test) {
                           return text("{}_{}", std::get<0>(test.param).name, std::get<1>(test.param));
                         });

/// Leaves rank 0's inbox full of narrow packets whose flag comes round again in round `due`. Until then the ranks
/// broadcast from rank 0, which sends it nothing but tokens.
void approach_stale_packets(Crew& crew, std::uint64_t start, std::uint64_t due) {
  ASSERT_TRUE(crew.has_met());
  age(crew, start);
  std::vector<std::uint64_t> packet(NarrowPackets::kWireBytes / sizeof due);
  NarrowPackets::write(reinterpret_cast<std::byte*>(packet.data()), Row{}, due - k2To31);
  const auto& shared = crew.ranks[0].resources().plan.shared;
  fill_shared(crew.ranks[0], shared.packets, shared.staged, packet);
  for (std::uint64_t round = start + 1; round < due; ++round) ASSERT_TRUE(crew.run({Kind::Broadcast}));
}

TEST(StalePackets, NarrowOnesAreOverwrittenBeforeTheirFlagComesRoundAgain) {
  for (const std::uint64_t refresh : {k2To31, k2To31 + (1 << 29), k2To32}) {
    for (const int buffer : {0, 1}) {
      Crew crew = crew_using("packet-one-shot");
      ASSERT_NO_FATAL_FAILURE(approach_stale_packets(crew, refresh - 2, refresh + 2 + buffer));
      EXPECT_TRUE(crew.run({})) << "round " << refresh + 2 + buffer;
    }
  }
}

/// No run reaches this state. It shows that the test above plants packets that only a refresh makes harmless.
TEST(StalePackets, NarrowOnesWouldBeAcceptedWithNoRefreshBetween) {
  Crew crew = crew_using("packet-one-shot");
  ASSERT_NO_FATAL_FAILURE(approach_stale_packets(crew, k2To32 + 2, k2To32 + 6));
  EXPECT_TRUE(mentions(crew.call(0, {}).message(), {"word 0 is wrong"}));
}

TEST(StalePackets, LinesWhoseFlagDiffersOnlyInItsHighBitsAreNotAccepted) {
  for (const std::uint64_t gap : {k2To31, k2To32}) {
    Crew crew = crew_using("line-one-shot");
    ASSERT_TRUE(crew.has_met());
    age(crew, gap + 4);
    const auto& shared = crew.ranks[0].resources().plan.shared;
    fill_shared(crew.ranks[0], shared.rings, shared.staged, {5});
    EXPECT_TRUE(crew.run({Kind::AllReduce}));
    EXPECT_TRUE(crew.run({Kind::Send}));
  }
}

TEST(CallSequence, WrapsWithNoFalseAlarmAndAMismatchIsStillFound) {
  const CapturedStderr captured;
  Crew crew = crew_using("");
  ASSERT_TRUE(crew.has_met());
  constexpr std::uint64_t kPeriod = std::uint64_t{1} << LogEntry::kSequenceBits;
  age(crew, kPeriod - 3);
  for (std::size_t words = 1; words <= 6; ++words) {
    ASSERT_TRUE(crew.run({Kind::AllReduce, words}));
    ASSERT_TRUE(crew.run({Kind::Send, words}));
  }
  on_threads(kRanks, [&](int rank) { crew.call(rank, {Kind::AllReduce, 7, rank == 1 ? Op::Max : Op::Sum}); });
  for (const Rank& rank : crew.ranks) {
    ASSERT_TRUE(eventually([&] { return rank.fault->raised(); }));
    EXPECT_EQ(rank.fault->error().code(), ncclInvalidUsage);
    EXPECT_TRUE(mentions(rank.fault->error().what(), {"7 x uint32, max", "7 x uint32, sum"}));
  }
}

}  // namespace
}  // namespace tutti::test
