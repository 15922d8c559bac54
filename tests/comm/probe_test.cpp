// Init on devices that do not keep their promises.
#include "../watchdog/captured_stderr.hpp"
#include "crew.hpp"

namespace tutti::test {
namespace {

constexpr int kProbers = 4;

struct Defects {
  bool loses_writes = false;  ///< To a peer's device memory.
  bool refuses_peers = false;
  bool poses_as_gpu = false;
  int locks_left = -1;  ///< How many pieces of host memory can be had. Negative for any number.
};

class FaultyDevice : public Device {
 public:
  FaultyDevice(std::shared_ptr<Device> real, Defects defects)
      : real_(std::move(real)), defects_(defects), info_(real_->info()) {
    if (defects.poses_as_gpu) info_.backend = Backend::Cuda;
  }

  std::unique_ptr<Memory> allocate(std::size_t bytes, Place place) override {
    if (place == Place::Host) lock(bytes);
    return real_->allocate(bytes, place);
  }

  std::unique_ptr<Memory> map(const MemoryHandle& shared, std::size_t bytes, Place place) override {
    if (place == Place::Host) lock(bytes);
    if (place == Place::Device && defects_.refuses_peers) fail(ncclUnhandledCudaError, "peer access is not supported");
    if (place == Place::Device && defects_.loses_writes) return real_->allocate(bytes, place);
    return real_->map(shared, bytes, place);
  }

  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<AddressRange> reserve(std::size_t bytes) override { return real_->reserve(bytes); }
  std::size_t page_bytes() const override { return real_->page_bytes(); }
  void copy(void* to, const void* from, std::size_t bytes) override { real_->copy(to, from, bytes); }
  void start_copy(void* to, const void* from, std::size_t bytes) override { real_->start_copy(to, from, bytes); }
  void run(Kernel kernel, const void* arguments, int warps) override { real_->run(kernel, arguments, warps); }
  PeerAccess access_to(const DeviceInfo& peer) const override { return real_->access_to(peer); }
  std::unique_ptr<Memory> allocate_buffer(std::size_t bytes) override { return real_->allocate_buffer(bytes); }
  std::optional<Allocation> share_allocation(const void* address) override { return real_->share_allocation(address); }
  std::uint64_t allocation_id(const void* address) override { return real_->allocation_id(address); }
  void load(const Module& module) override { real_->load(module); }
  std::shared_ptr<Launcher> make_launcher(const Settings& settings) override { return real_->make_launcher(settings); }

 private:
  void lock(std::size_t bytes) {
    if (defects_.locks_left == 0) fail(ncclSystemError, "cannot lock {} bytes of host memory", bytes);
    --defects_.locks_left;
  }

  std::shared_ptr<Device> real_;
  Defects defects_;
  DeviceInfo info_;
};

void spoil(Rank& rank, Defects defects) { rank.device = std::make_shared<FaultyDevice>(rank.device, defects); }

void put_on_two_hosts(Rank& rank) { rank.settings.host_id = text("host{}", rank.number / 2); }

void expect_working_in(Crew& crew, const std::vector<Place>& places) {
  ASSERT_TRUE(crew.has_met());
  for (const Rank& rank : crew.ranks) EXPECT_EQ(rank.resources().memory.place(), places[rank.number]) << rank.number;
  EXPECT_TRUE(crew.run({Kind::AllReduce, 17}));
  EXPECT_TRUE(crew.run({Kind::AllReduce, 50'000}));
  EXPECT_TRUE(crew.run({Kind::Send, 50'000}));
}

void expect_all_failed(const Crew& crew, const std::vector<std::string>& phrases) {
  for (const Rank& rank : crew.ranks) EXPECT_TRUE(mentions(rank.init_error, phrases)) << "rank " << rank.number;
}

TEST(Probe, SoundDevicesUseTheirOwnMemoryInSilence) {
  const CapturedStderr captured;
  Crew crew(kProbers, [](Rank& rank) { spoil(rank, {}); });
  expect_working_in(crew, std::vector(kProbers, Place::Device));
  EXPECT_EQ(captured.text(), "");
}

TEST(Probe, WritesThatVanishGiveOneWarningAndAllRanksUseHostMemory) {
  const CapturedStderr captured;
  Crew crew(kProbers, [](Rank& rank) { spoil(rank, {.loses_writes = rank.number == 1}); });
  expect_working_in(crew, std::vector(kProbers, Place::Host));
  EXPECT_TRUE(mentions(captured.text(), {"writes do not arrive", "rank 1", "ACS"}));
  EXPECT_EQ(captured.count("will use host memory"), 1);
}

TEST(Probe, AMappingThatFailsGivesOneWarningAndAllRanksUseHostMemory) {
  const CapturedStderr captured;
  Crew crew(kProbers, [](Rank& rank) { spoil(rank, {.refuses_peers = rank.number == 0}); });
  expect_working_in(crew, std::vector(kProbers, Place::Host));
  EXPECT_TRUE(mentions(captured.text(), {"rank 0", "peer access is not supported"}));
  EXPECT_EQ(captured.count("will use host memory"), 1);
}

TEST(Probe, TheWarningGivesTheCauseWhicheverRankCannotMap) {
  const CapturedStderr captured;
  const Crew crew(kProbers, [](Rank& rank) { spoil(rank, {.refuses_peers = rank.number == 2}); });
  EXPECT_TRUE(crew.has_met());
  EXPECT_TRUE(mentions(captured.text(), {"rank 2", "peer access is not supported"}));
}

TEST(Probe, OtherHostsKeepTheirDeviceMemory) {
  const CapturedStderr captured;
  Crew crew(kProbers, [](Rank& rank) {
    put_on_two_hosts(rank);
    spoil(rank, {.loses_writes = rank.number == 3});
  });
  expect_working_in(crew, {Place::Device, Place::Device, Place::Host, Place::Host});
  EXPECT_EQ(captured.count("will use host memory"), 1);
}

/// On the host backend that setting sends everything over the network, and nothing is probed.
TEST(Probe, WithoutSharedMemoryAllRanksFailAndSayWhy) {
  for (const bool refuses : {false, true}) {
    const Crew crew(kProbers, [&](Rank& rank) {
      const bool faulty = rank.number == 1;
      rank.settings.shm_disable = true;
      spoil(rank, {.loses_writes = faulty && !refuses, .refuses_peers = faulty && refuses, .poses_as_gpu = true});
    });
    expect_all_failed(crew, {"NCCL_SHM_DISABLE"});
    EXPECT_TRUE(mentions(crew.ranks[0].init_error, {"rank 1"}));
  }
}

/// Runs out at each allocation and mapping of init in turn.
TEST(LockableMemory, RunningOutOnOneRankIsAnErrorOnAllThatSaysWhatWasNeeded) {
  for (const bool two_hosts : {false, true}) {
    for (int locks = 0; !HasFailure(); ++locks) {
      SCOPED_TRACE(text("{} hosts, {} locks", two_hosts ? 2 : 1, locks));
      Crew crew(kProbers, [&](Rank& rank) {
        if (two_hosts) put_on_two_hosts(rank);
        rank.settings.p2p_disable = true;
        if (rank.number == 2) spoil(rank, {.locks_left = locks});
      });
      if (crew.has_met()) {
        EXPECT_GE(locks, 3);
        break;
      }
      expect_all_failed(crew, {"cannot lock", "bytes of host memory"});
      EXPECT_TRUE(mentions(crew.ranks[0].init_error, {"rank 2"}));
    }
  }
}

}  // namespace
}  // namespace tutti::test
