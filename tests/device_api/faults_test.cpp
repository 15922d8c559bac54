// Kernels that use the device API end when a peer dies or a request is bad, and peers that leave in order are no fault.
#include "../watchdog/faults.hpp"
#include "fixtures.hpp"

namespace tutti::test {
namespace {

using DeviceFaults = OnNewest;

TEST_F(DeviceFaults, ADeadPeerEndsWaitsAtBarriersForSignalsAndForRoomInAQueue) {
  printed_by_processes(spread(4), {}, [](Rank& rank) {
    const DevComm comm(rank, kNewest, {.lsa_barriers = 1, .connection = Connection::Full, .signals = 1});
    const std::vector<int> pids = gather_pids(rank);
    rank.barrier();
    if (rank.index == 2) _exit(0);
    comm->sync(Barrier::Lsa, 0);
    comm->gin(0)->wait_for_signal(0, 1);
    expect_fault(rank, ncclRemoteError, {named(2, pids[2]) + " has exited", "before ncclDevCommDestroy"});
    for (int turn = 0; turn < 1000; ++turn) comm->gin(0)->signal(2, 0, 1);
    comm->gin(0)->flush();
  });
}

TEST_F(DeviceFaults, AnExitWithAnErrorIsADeathEvenIfItsWatcherHasFinished) {
  // The harness takes any status but 0 for a failure, so a later handler of the exit hides it.
  if (options().child == 1) std::atexit([] { _exit(0); });
  printed_by_processes(Layout::even(3, 1), {}, [](Rank& rank) {
    std::optional<DevComm> comm(std::in_place, rank, kNewest, Wants{.lsa_barriers = 1});
    if (rank.index == 0) comm.reset();
    rank.barrier();
    if (rank.index == 1) std::exit(1);
    if (rank.index == 2) (*comm)->sync(Barrier::Lsa, 0);
    expect_fault(rank, ncclRemoteError, {"rank 1 (", "before ncclDevCommDestroy"});
  });
}

TEST_F(DeviceFaults, PeersThatFinishInAnyWayAreNoFaultAndTheirLastSignalsArrive) {
  const std::string printed = printed_by_processes(spread(8), {}, [](Rank& rank) {
    const std::unique_ptr<Client> client = client_of(kNewest);
    NCCL_OK(client->create(rank.comm, {.connection = Connection::Full, .signals = 1}));
    if (rank.index % 2 == 1) {
      client->gin(0)->signal(next(rank), 0, 7);
      if (rank.index == 1) NCCL_OK(client->destroy(rank.comm));
      if (rank.index == 3) NCCL_OK(ncclCommDestroy(rank.comm));
      if (rank.index == 5) client->gin(0)->flush();
      if (rank.index == 5) NCCL_OK(ncclCommAbort(rank.comm));
      rank.index == 7 ? std::exit(0) : _exit(0);
    }
    std::this_thread::sleep_for(2 * kQuietSpell);
    EXPECT_EQ(client->gin(0)->wait_for_signal(0, 7), 7);
    EXPECT_EQ(async_error(rank.comm), ncclSuccess);
  });
  EXPECT_EQ(printed, "");
}

TEST_F(DeviceFaults, KernelsOutliveWhatIsDestroyedAfterAFault) {
  Job(Layout::even(2, 1)).run([&](Rank& rank) {
    const std::unique_ptr<Client> client = client_of(kNewest);
    NCCL_OK(client->create(rank.comm, {.lsa_barriers = 1, .connection = Connection::Full, .signals = 1}));
    std::optional<Window> window(std::in_place, rank, 64);
    const Address start = window->at(0);
    rank.barrier();
    NCCL_OK(ncclCommRevoke(rank.comm, 0));
    NCCL_OK(client->destroy(rank.comm));
    window.reset();
    EXPECT_TRUE(refused(ncclCommWindowDeregister(rank.comm, start.window), ncclInvalidArgument, "deregistered"));
    EXPECT_EQ(read(client->peer_pointer(start, next(rank)), 64), Data(64));
    client->sync(Barrier::Lsa, 0);
    for (int turn = 0; turn < 300; ++turn) client->gin(0)->put(next(rank), start, start, 64);
  });
}

TEST_F(DeviceFaults, ARevokeEndsAWait) {
  for (const std::string release : {"2.29.7", "2.30.4", "2.32.7"}) {
    Job(Layout::even(2, 1)).run([&](Rank& rank) {
      const DevComm comm(rank, release, {.lsa_barriers = 1});
      rank.barrier();
      std::jthread kernel;
      if (rank.index == 0) kernel = std::jthread([&] { comm->sync(Barrier::Lsa, 0); });
      EXPECT_EQ(ncclCommRevoke(rank.comm, 0), ncclSuccess);
    });
  }
}

TEST_F(DeviceFaults, ABadRequestIsAnErrorThatNamesIt) {
  using Request = std::function<void(Gin&, Address start, int peer)>;
  const auto after = [](Address start, std::size_t offset) { return Address{start.window, offset}; };
  const std::vector<std::pair<Request, std::string>> cases{
      {[&](Gin& gin, Address start, int peer) { gin.put(peer, after(start, 90), start, 11); },
       "its target is 11 bytes at offset 90"},
      {[&](Gin& gin, Address start, int peer) { gin.put(peer, start, after(start, 1ULL << 62), 1); },
       "its source is 1 bytes at offset 4611686018427387904"},
      {[&](Gin& gin, Address start, int peer) { gin.get(peer, start, after(start, 100), 1); }, "its source is 1 bytes"},
      {[&](Gin& gin, Address start, int peer) { gin.put_value(peer, after(start, 96), 1); }, "its target is 8 bytes"},
      {[&](Gin& gin, Address, int peer) { gin.signal(peer, 2, 1); }, "signal 2, but the device communicator has 2"},
      {[&](Gin& gin, Address start, int peer) { gin.put(peer, start, start, 1, {.counter = 0}); }, "names counter 0"},
      {[&](Gin& gin, Address start, int peer) { gin.signal(peer, after(start, 4), 1); }, "offset 4 is misaligned"},
  };
  for (const int ranks : {1, 2}) {
    for (const auto& [request, words] : cases) {
      const CapturedStderr printed;
      Job(spread(ranks)).run([&, &request = request, &words = words](Rank& rank) {
        const Window window(rank, 100);
        const DevComm comm(rank, kNewest, {.connection = Connection::Full, .signals = 2});
        rank.barrier();
        if (rank.index == 0) request(*comm->gin(0), window.at(0), ranks - 1);
        EXPECT_EQ(comm->gin(0)->wait_for_signal(1, 1), 0);
        expect_fault(rank, rank.index == 0 ? ncclInvalidArgument : ncclRemoteError,
                     {"GIN request #1 of " + named(0), words});
        EXPECT_EQ(read(window.data, 100), Data(100));
      });
      EXPECT_TRUE(mentions(printed.text(), {words}));
    }
  }
}

}  // namespace
}  // namespace tutti::test
