// Every wait ends on an abort, or when the peer has gone.
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "scenario.hpp"

namespace tutti::test {
namespace {

/// One of each thing that can be waited for. No signal will come.
struct Waits {
  Waits(Rank& rank, int peer)
      : connection(rank.comm, peer),
        on_host(connection),
        on_device(connection),
        memory(rank.comm, 1024),
        port(connection, memory, memory),
        segment(rank.comm, 8) {
    load_kernels(on_gpu());
    rank.barrier();
  }

  /// Each returns whether its wait failed.
  std::vector<std::function<bool()>> all(Rank& rank) const {
    const Program program{port.device_handle(), on_device.device_handle(), static_cast<std::byte*>(memory.data())};
    const auto fails = [](const Action& wait) {
      return [wait] { return throws(wait, ncclInvalidUsage, "") || throws(wait, ncclRemoteError, ""); };
    };
    const auto wait_signal = [&rank, peer = connection.peer()] {
      ncclWaitSignalDesc_t wait{1, peer, 0, 0};
      check(ncclWaitSignal(1, &wait, rank.comm, rank.stream));
      device().wait(rank.stream);
      check(tuttiCommFlush(rank.comm));
    };
    return {fails([this] { on_host.wait(); }), fails([this] { segment.wait(TUTTI_ANY_RANK, 0); }), fails(wait_signal),
            [&rank, program] { return run(rank, program, {{Do::Wait}}) == std::vector{0}; },
            [&rank, program] {
              return run(rank, program, {{Do::GetPackets, 0, 0, 8}}) == std::vector{0};
            }};
  }
  static constexpr int kCount = 5;

  Connection connection;
  HostToHostSemaphore on_host;
  DeviceToDeviceSemaphore on_device;
  RegisteredMemory memory;
  HostPort port;
  Segment segment;
};

TEST(Endings, ARevokeEndsEveryKindOfWait) {
  for (const int ranks : job_sizes({1, 2})) {
    for (int kind = 0; kind < Waits::kCount; ++kind) {
      Job(spread(ranks)).run([kind](Rank& rank) {
        const Waits waits(rank, partner(rank));
        const std::jthread revoker([&] {
          std::this_thread::sleep_for(20ms);
          ncclCommRevoke(rank.comm, NCCL_REVOKE_DEFAULT);
        });
        EXPECT_TRUE(waits.all(rank).at(kind)()) << "wait " << kind;
        rank.barrier();
      });
    }
  }
}

TEST(Endings, ObjectsOutliveTheirCommunicatorButThePeerHearsOfItsEnd) {
  Job(spread(2)).run([](Rank& rank) {
    const HostToHostSemaphore semaphore(Connection(rank.comm, partner(rank)));
    rank.barrier();
    if (rank.index == 0) {
      NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
      EXPECT_TRUE(throws([&] { semaphore.wait(); }, ncclInvalidUsage, "destroyed"));
    } else if (partner(rank) == 0) {
      EXPECT_TRUE(throws([&] { semaphore.wait(); }, ncclRemoteError, "rank 0"));
    }
    rank.barrier();
  });
}

TEST(Endings, AForkedChildThatTidiesUpLeavesItsParentsObjectsAlone) {
  Job job(spread(1));
  tuttiMemory_t memory = nullptr;
  NCCL_OK(tuttiMemoryAllocate(job[0].comm, 8, tuttiPlaceHost, &memory));
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    void* address = nullptr;
    int ranks = 0;
    const bool is_kept =
        tuttiMemoryDestroy(memory) == ncclSuccess && tuttiMemoryAddress(memory, &address) == ncclSuccess;
    _exit(is_kept && ncclCommCount(job[0].comm, &ranks) == ncclInvalidArgument ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  NCCL_OK(tuttiMemoryDestroy(memory));
}

class Kill : public testing::TestWithParam<int> {};

TEST_P(Kill, OfThePeerEndsAWaitAndIsNamed) {
  run_as_processes(spread(2), {}, [](Rank& rank) {
    const Waits waits(rank, partner(rank));
    if (rank.index != 0) _exit(0);
    EXPECT_TRUE(waits.all(rank).at(GetParam())());
    EXPECT_TRUE(refused(tuttiCommBarrier(rank.comm), ncclRemoteError, "has exited"));
  });
}

INSTANTIATE_TEST_SUITE_P(Endings, Kill, testing::Range(0, Waits::kCount));

}  // namespace
}  // namespace tutti::test
