// Windows, teams, resources and barriers, as each release's device code sees them.
#include "../watchdog/captured_stderr.hpp"
#include "fixtures.hpp"

// NVIDIA's nccl_device.h declares these.
extern "C" ncclResult_t ncclGetLsaDevicePointer(ncclWindow_t, size_t, int, std::byte**);
extern "C" ncclResult_t ncclGetPeerDevicePointer(ncclWindow_t, size_t, int, std::byte**);
extern "C" ncclResult_t ncclGetLsaMultimemDevicePointer(ncclWindow_t, size_t, std::byte**);

namespace tutti::test {
namespace {

int team_size() { return options().ranks / options().hosts; }
int first_of_team(const Rank& rank) { return rank.index - rank.index % team_size(); }

std::vector<TeamFacts> teams_of(const Rank& rank, int size) {
  return {{rank.size(), rank.index, 1}, {size, rank.index % size, 1}, {rank.size() / size, rank.index / size, size}};
}

using Lsa = OnEachRelease;
INSTANTIATE_TEST_SUITE_P(Headers, Lsa, testing::ValuesIn(all_releases()), name_of_release);

TEST_P(Lsa, HostAndDeviceAgreeOnTheTeams) {
  Job::shared().run([&](Rank& rank) {
    const DevComm comm(rank, release(), {});
    EXPECT_EQ(comm->teams(rank.comm), teams_of(rank, team_size()));
    EXPECT_EQ(comm->teams(), teams_of(rank, team_size()));
  });
}

TEST_P(Lsa, PropertiesOfferWhatTheReleaseCanUse) {
  const bool has_gin = release() >= kReleasesWithGin.front();
  const std::optional<Properties> properties = client_of(release())->properties(Job::shared()[0].comm);
  ASSERT_EQ(properties.has_value(), release() != "2.28.9");
  if (!properties) return;
  EXPECT_EQ(properties->device_api, has_gin || options().hosts == 1);
  EXPECT_EQ(properties->gin_type, has_gin ? NCCL_GIN_TYPE_PROXY : NCCL_GIN_TYPE_NONE);
  EXPECT_FALSE(properties->multimem);
}

TEST_P(Lsa, PointersReachEachMembersPartOfAWindow) {
  Job::shared().run([&](Rank& rank) {
    // No device communicator is needed, and parts may lie anywhere in their allocations.
    const std::unique_ptr<Client> client = client_of(release());
    const Window other(rank, 64), window(rank, 4096, 4096 + 2 * kMiB * (rank.index % 3));
    write(window.data + 8, pattern(100, rank.index));
    rank.barrier();
    EXPECT_EQ(read(client->local_pointer(window.at(8)), 100), pattern(100, rank.index));
    for (int member = 0; member < team_size(); ++member) {
      const int peer = first_of_team(rank) + member;
      std::byte* const theirs = client->lsa_pointer(window.at(8), member);
      EXPECT_EQ(read(theirs, 100), pattern(100, peer));
      EXPECT_EQ(client->peer_pointer(window.at(8), peer), theirs);
      write(theirs + 1000 + 10 * rank.index, pattern(10, 50 + rank.index));
    }
    rank.barrier();
    for (int peer = first_of_team(rank); peer < first_of_team(rank) + team_size(); ++peer)
      EXPECT_EQ(read(window.data + 1008 + 10 * peer, 10), pattern(10, 50 + peer));
    EXPECT_EQ(read(other.data, 64), Data(64));
  });
}

TEST_P(Lsa, BarriersOrderStoresToResourceBuffers) {
  Job::shared().run([&](Rank& rank) {
    const bool is_alone = options().hosts == 1 || release() >= kReleasesWithGin.front();
    const DevComm comm(rank, release(),
                       {.lsa_barriers = 3,
                        .hybrid_barriers = is_alone ? 5 : 0,
                        .buffer_bytes = 1000,
                        .own_barriers = 2,
                        .packet_blocks = 3,
                        .packet_slots = 11});
    const int self = rank.index % team_size(), after = (self + 1) % team_size();
    const int before = first_of_team(rank) + (self + team_size() - 1) % team_size();
    EXPECT_EQ(read(comm->buffer(self), 1000), Data(1000));
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(comm->buffer(self)) % 512, 0);
    const auto [packets, end_of_packets] = comm->packet_buffer();
    const Data filler(end_of_packets - packets, 0xFF);
    write(packets, filler);

    std::vector<std::pair<Barrier, int>> barriers{{Barrier::Lsa, 0}, {Barrier::Lsa, 2}, {Barrier::OwnLsa, 1}};
    if (is_alone) barriers.emplace_back(Barrier::HybridLsa, 4);
    for (int round = 0; round < 24; ++round) {
      const auto [barrier, index] = barriers[round % barriers.size()];
      comm->sync(barrier, index);
      write(comm->buffer(after), pattern(1000, 100 * round + rank.index));
      comm->sync(barrier, index);
      EXPECT_TRUE(read(comm->buffer(self), 1000) == pattern(1000, 100 * round + before)) << "round " << round;
    }
    EXPECT_EQ(read(packets, filler.size()), filler);
  });
}

TEST_P(Lsa, KernelsFindWindowsByAddress) {
  Job::shared().run([&](Rank& rank) {
    const Window whole(rank, 40 * 4096);
    std::byte* const memory = rank.allocate(40 * 4096, MemoryKind::Library).data.get();
    const DevComm comm(rank, release(), {});
    std::vector<ncclWindow_t> windows(release() == kNewest ? 40 : 2);  // A table holds 32.
    for (int turn = 0; turn < 2; ++turn) {
      for (std::size_t i = 0; i < windows.size(); ++i)
        NCCL_OK(ncclCommWindowRegister(rank.comm, memory + 4096 * (turn ^ i), 4096, &windows[turn ^ i], 0));
      for (std::size_t i = 0; i < windows.size(); ++i) EXPECT_EQ(comm->find_window(memory + 4096 * i + 7), windows[i]);
      for (ncclWindow_t window : windows) NCCL_OK(ncclCommWindowDeregister(rank.comm, window));
    }
    EXPECT_EQ(comm->find_window(whole.data + 4096), whole.handle);
  });
}

TEST_P(Lsa, MultimemIsRefused) {
  EXPECT_TRUE(refused(client_of(release())->create(Job::shared()[0].comm, {.multimem = true}), ncclInvalidArgument,
                      "multimem"));
}

using BeforeGin = OnEachRelease;
INSTANTIATE_TEST_SUITE_P(Headers, BeforeGin, testing::ValuesIn(kReleasesBeforeGin), name_of_release);

TEST_P(BeforeGin, AskingForItNamesTheReleaseThatHasIt) {
  const auto ask = [&](const Wants& wants) { return client_of(release())->create(Job::shared()[0].comm, wants); };
  EXPECT_TRUE(refused(ask({.connection = Connection::Full, .signals = 1}), ncclInvalidUsage, "2.30 or later"));
  if (options().hosts == 1) return;
  EXPECT_TRUE(refused(ask({.hybrid_barriers = 1}), ncclInvalidUsage, "2.30 or later"));
}

using DeviceApi = OnNewest;

TEST_F(DeviceApi, TheHostGivesTheSamePointersAndNamesBadArguments) {
  Job::shared().run([&](Rank& rank) {
    const std::unique_ptr<Client> client = client_of(kNewest);
    std::optional<Window> window(std::in_place, rank, 100);
    ncclWindow_t handle = window->handle;
    std::byte* pointer = nullptr;
    for (int peer = 0; peer < rank.size(); ++peer) {
      const bool is_member = peer / team_size() == rank.index / team_size();
      NCCL_OK(ncclGetPeerDevicePointer(handle, 99, peer, &pointer));
      EXPECT_EQ(pointer, is_member ? client->peer_pointer(window->at(99), peer) : nullptr);
    }
    NCCL_OK(ncclGetLsaDevicePointer(handle, 5, team_size() - 1, &pointer));
    EXPECT_EQ(pointer, client->lsa_pointer(window->at(5), team_size() - 1));
    NCCL_OK(ncclGetLsaMultimemDevicePointer(handle, 0, &pointer));
    EXPECT_EQ(pointer, nullptr);

    const auto bad = [](ncclResult_t result, const char* words) { return refused(result, ncclInvalidArgument, words); };
    EXPECT_TRUE(bad(ncclGetLsaDevicePointer(handle, 100, 0, &pointer), "offset is 100"));
    EXPECT_TRUE(bad(ncclGetLsaDevicePointer(handle, 0, team_size(), &pointer), "lsaRank is"));
    EXPECT_TRUE(bad(ncclGetPeerDevicePointer(handle, 0, -1, &pointer), "peer is -1"));
    EXPECT_TRUE(bad(ncclGetPeerDevicePointer(handle, 0, 0, nullptr), "outPtr"));
    window.reset();
    EXPECT_TRUE(bad(ncclGetPeerDevicePointer(handle, 0, 0, &pointer), "deregistered"));
    EXPECT_EQ(client->local_pointer({handle, 0}), nullptr);
  });
}

TEST_F(DeviceApi, AWindowThatCannotBeMappedSaysWhy) {
  if (team_size() == 1) GTEST_SKIP() << "a team of one maps nothing";
  const CapturedStderr printed;
  Job().run([&](Rank& rank) {
    const DevComm comm(rank, kNewest, {});
    const Window plain(rank, 64, 0, MemoryKind::Plain), crooked(rank, 64, 64 * rank.index);
    std::byte* pointer = nullptr;
    EXPECT_TRUE(refused(ncclGetLsaDevicePointer(plain.handle, 0, 0, &pointer), ncclInvalidUsage, "ncclMemAlloc"));
    EXPECT_TRUE(refused(ncclGetLsaDevicePointer(crooked.handle, 0, 0, &pointer), ncclInvalidUsage, "bytes into its"));
    EXPECT_EQ(client_of(kNewest)->lsa_pointer(plain.at(0), 1), nullptr);
  });
  EXPECT_NE(printed.text().find("kernels will get null pointers from a window: rank 0's part"), std::string::npos);
}

TEST_F(DeviceApi, WindowsLargerThanAStrideOrThanTheRoomLeftGetRoomOfTheirOwn) {
  if (on_gpu()) GTEST_SKIP() << "a simulated GPU is too small";
  constexpr std::size_t kGiB = kMiB * kKiB;
  Job(Layout::even(2, 1)).run([&](Rank& rank) {
    const std::unique_ptr<Client> client = client_of(kNewest);
    std::vector<Address> ends;
    for (const std::size_t bytes : {3 * kGiB, 2 * kGiB, 5 * kGiB, kGiB}) {
      std::byte* const memory = rank.allocate(bytes, MemoryKind::Library).data.get();
      NCCL_OK(
          ncclCommWindowRegister(rank.comm, memory, bytes, &ends.emplace_back(Address{nullptr, bytes - 8}).window, 0));
      write(memory + bytes - 8, pattern(8, bytes + rank.index));
    }
    rank.barrier();
    for (const Address& end : ends) {
      EXPECT_EQ(read(client->peer_pointer(end, next(rank)), 8), pattern(8, end.offset + 8 + next(rank)));
      EXPECT_EQ(client->peer_pointer(end, 1), client->lsa_pointer(end, 1));
    }
  });
}

TEST_F(DeviceApi, TeamsAreTheLargestEqualRunsOfRanksOnOneHost) {
  for (const auto& [hosts, size] : std::vector<std::pair<std::vector<int>, int>>{
           {{0}, 1}, {{0, 0, 0, 0, 1, 1}, 2}, {{0, 1, 0, 1}, 1}, {{0, 0, 1}, 1}}) {
    Job(Layout{hosts}).run([&, size = size](Rank& rank) {
      const DevComm comm(rank, kNewest, {.hybrid_barriers = 1, .connection = Connection::Rail});
      EXPECT_EQ(comm->teams(), teams_of(rank, size));
      comm->sync(Barrier::Hybrid, 0);
    });
  }
}

TEST_F(DeviceApi, OneThreadCreatesForAllRanksInAGroup) {
  Job& job = Job::shared();
  std::vector<std::unique_ptr<Client>> clients;
  grouped([&] {
    for (int rank = 0; rank < job.size(); ++rank)
      NCCL_OK(clients.emplace_back(client_of(kNewest))->create(job[rank].comm, {.world_barriers = 1}));
  });
  job.run([&](Rank& rank) { clients[rank.index]->sync(Barrier::World, 0); });
  for (int rank = 0; rank < job.size(); ++rank) NCCL_OK(clients[rank]->destroy(job[rank].comm));
  EXPECT_TRUE(refused(clients[0]->destroy(job[0].comm), ncclInvalidArgument, "has been destroyed"));
}

TEST_F(DeviceApi, BadRequirementsAreNamed) {
  const auto ask = [&](const Wants& wants) { return client_of(kNewest)->create(Job::shared()[0].comm, wants); };
  EXPECT_TRUE(refused(ask({.posing_as = NCCL_VERSION(2, 33, 1)}), ncclInvalidUsage, "NCCL 2.33.1, whose layouts"));
  EXPECT_TRUE(refused(ask({.lsa_barriers = -1}), ncclInvalidArgument, "barriers is -1"));
  EXPECT_TRUE(refused(ask({.world_barriers = 1 << 23}), ncclInvalidArgument, "GIN signals"));
  EXPECT_TRUE(refused(ask({.buffer_bytes = SIZE_MAX - 5}), ncclInvalidArgument, "resource buffers"));
  Job::shared().run([&](Rank& rank) {
    const ncclResult_t result =
        client_of(kNewest)->create(rank.comm, {.signals = rank.index == 1 ? 2 : 1, .counters = rank.index});
    EXPECT_TRUE(refused(result, ncclInvalidArgument, "but rank 1 for 1 GIN contexts of 2 signals"));
  });
}

TEST_F(DeviceApi, CodeCompiledAtRunTimeGetsTheLayoutOfTheReportedVersion) {
  Job(spread(), {{"TUTTI_NCCL_VERSION", kNewest}}).run([&](Rank& rank) {
    const DevComm comm(rank, kNewest,
                       {.world_barriers = 1, .contexts = 2, .runtime_version = true, .posing_as = 23102});
    comm->sync(Barrier::World, 0, 1);
  });
}

TEST_F(DeviceApi, IsAbsentWithoutPeerAccess) {
  if (!on_gpu()) GTEST_SKIP() << "needs GPUs";
  Job job(Layout::even(2, 1), {{"NCCL_P2P_DISABLE", "1"}});
  EXPECT_FALSE(client_of(kNewest)->properties(job[0].comm)->device_api);
  EXPECT_TRUE(refused(client_of(kNewest)->create(job[0].comm, {}), ncclInvalidUsage, "peer access"));
}

}  // namespace
}  // namespace tutti::test
