// These run in the guest of softroce-run, with four adapters.
#include <sys/resource.h>
#include <unistd.h>

#include "../watchdog/captured_stderr.hpp"
#include "counters.hpp"
#include "expectations.hpp"
#include "pretend_gpu.hpp"
#include "transport/net/survey.hpp"

namespace tutti {
namespace {

class SoftRoce : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(access("/sys/class/infiniband/rxe3", F_OK), 0) << "run these tests under softroce-run";
  }

  static Peers start(const char* first, const char* second) {
    return start_peers({{verbs_settings(first)}, {verbs_settings(second)}});
  }

  /// Rank 1 has the GPU.
  static Peers start(std::shared_ptr<PretendGpu> gpu, std::optional<PciDistance> level = PciDistance::System) {
    Peer::Plan plan{.settings = verbs_settings("rxe1"), .device = std::move(gpu)};
    plan.settings.gdr_level = level;
    return start_peers({{verbs_settings("rxe0")}, plan});
  }

  static bool send(const Peers& peers, int from, std::size_t bytes, std::uint64_t round = 1) {
    return transfer(*peers[from], peers[from]->route_to(1 - from), *peers[1 - from], bytes, round);
  }
};

TEST_F(SoftRoce, BytesGoOverBothAdaptersAndNotOverTheSocket) {
  constexpr std::uint64_t kBytes = 2 << 20;
  const Peers peers = start("rxe0,rxe1", "rxe2,rxe3");
  EXPECT_EQ(peers[0]->network().describe(), "verbs (rxe0:1, rxe1:1)");
  const std::array before{bytes_sent_by("rail0"), bytes_sent_by("rail1"), bytes_sent_by("lo")};
  ASSERT_TRUE(send(peers, 0, kBytes));
  EXPECT_GT(bytes_sent_by("rail0") - before[0], kBytes * 2 / 5);
  EXPECT_GT(bytes_sent_by("rail1") - before[1], kBytes * 2 / 5);
  EXPECT_LT(bytes_sent_by("lo") - before[2], kBytes / 100);
}

TEST_F(SoftRoce, HostsWithDifferentNumbersOfAdaptersReachEachOther) {
  const Peers peers = start("^rxe3", "=rxe3:1");
  EXPECT_TRUE(send(peers, 0, 300'000));
  EXPECT_TRUE(send(peers, 1, 300'000));
}

TEST_F(SoftRoce, RanksOfOneHostDivideItsAdapters) {
  const Peers peers = start("", "");
  EXPECT_EQ(peers[0]->network().describe(), "verbs (rxe0:1, rxe2:1)");
  EXPECT_EQ(peers[1]->network().describe(), "verbs (rxe1:1, rxe3:1)");
}

TEST_F(SoftRoce, APutLongerThanTheAdaptersLongestMessageIsSplit) {
  constexpr std::size_t kBytes = 9 << 20;
  EXPECT_TRUE(send(start_peers({{verbs_settings("rxe0"), kBytes}, {verbs_settings("rxe1"), kBytes}}), 0, kBytes));
}

TEST_F(SoftRoce, DemandingVerbsWithNoUsableAdapterListsThoseFound) {
  Peer::Plan plan{verbs_settings("rxe0")};
  plan.settings.ib_gid_index = 99;
  expect_all_refuse({{verbs_settings("rxe0")}, plan},
                    {"rxe0:1 (it has no address at NCCL_IB_GID_INDEX)", "rxe1:1 (left out by NCCL_IB_HCA)"});
}

TEST_F(SoftRoce, OneRankWithoutAnAdapterTakesAllToTcp) {
  Peer::Plan plan{verbs_settings("")};
  plan.settings.net.clear();
  const Peers peers = start_peers({plan, {tcp_settings()}});
  EXPECT_EQ(peers[0]->network().factory().name, "tcp");
  EXPECT_TRUE(send(peers, 0, 1000));
}

TEST_F(SoftRoce, AnAdapterThatNoRankCanUseIsNamedOnceButOneThatIsLeftOutIsNot) {
  const test::CapturedStderr printed;
  Peer::Plan plan{verbs_settings("none")};
  plan.settings.net.clear();
  start_peers({plan, plan});
  EXPECT_EQ(printed.text(), "");
  plan.settings.ib_hca = "rxe2";
  plan.settings.ib_gid_index = 99;
  start_peers({plan, plan});
  expect_mentions(printed.text(), {"the network is TCP", "cannot use rxe2:1 (it has no address at NCCL_IB_GID_INDEX)"});
  EXPECT_EQ(printed.count("\n"), 1);
}

TEST_F(SoftRoce, RankZeroSaysWhyItsGpuDoesWithoutGpuDirectUnlessThatWasAsked) {
  const test::CapturedStderr printed;
  Peer::Plan plan{.settings = verbs_settings("rxe0"), .device = std::make_shared<PretendGpu>(true, Backend::Cuda)};
  plan.settings.gdr_level = PciDistance::Same;
  start_peers({plan, {verbs_settings("rxe1")}});
  EXPECT_EQ(printed.text(), "");
  plan.settings.gdr_level.reset();
  start_peers({plan, {verbs_settings("rxe1")}});
  expect_mentions(printed.text(), {"goes through host memory", "rxe0:1 is further from the GPU"});
}

TEST_F(SoftRoce, RunningOutOfLockedMemorySaysWhichLimitToRaise) {
  const Peers peers = start("rxe0", "rxe1");
  const HostMemory memory(1 << 20);
  rlimit before{};
  getrlimit(RLIMIT_MEMLOCK, &before);
  const rlimit low{65536, before.rlim_max};
  setrlimit(RLIMIT_MEMLOCK, &low);
  ASSERT_EQ(seteuid(65534), 0);  // The limit does not bind root.
  const auto error = in_threads(1, [&](int) { peers[0]->network().register_region(memory); }).front();
  ASSERT_EQ(seteuid(0), 0);
  setrlimit(RLIMIT_MEMLOCK, &before);
  expect_mentions(error ? error->what() : "", {"1048576 bytes", "rxe0:1", "ulimit -l"});
}

TEST_F(SoftRoce, TheSurveyFindsTheIpv4AddressOfRoceVersionTwo) {
  const NetworkSurvey survey = survey_network(verbs_settings("rxe2"));
  expect_mentions(survey.reason, {"rxe2:1 (RoCE, GID 1)"});
  EXPECT_EQ(survey.transport, "verbs");
  EXPECT_TRUE(survey.locks_memory);
  EXPECT_EQ(survey.socket_interface, "lo");
}

TEST_F(SoftRoce, GpuDirectIsUsedOnceItsSelfTestPasses) {
  const Peers peers = start(std::make_shared<PretendGpu>(true));
  EXPECT_EQ(peers[1]->network().describe(), "verbs (rxe1:1, GPUDirect)");
  EXPECT_EQ(peers[1]->network().payload_place(), Place::Device);
  EXPECT_TRUE(send(peers, 0, 100'000));
  EXPECT_TRUE(send(peers, 1, 100'000));
}

TEST_F(SoftRoce, AGpuThatNeedsAFlushIsReadBeforeTheSignalIsSet) {
  const auto gpu = std::make_shared<PretendGpu>(false);
  const Peers peers = start(gpu);
  fill(gpu->flush_source, 8, 77);
  ASSERT_TRUE(send(peers, 0, 100'000));
  EXPECT_TRUE(holds(gpu->flush_target, 8, 77));
}

TEST_F(SoftRoce, AFailedSelfTestOrADistantAdapterMeansHostMemory) {
  const auto broken = std::make_shared<PretendGpu>(true);
  broken->loses_writes = true;
  for (const Peers& peers : {start(broken), start(std::make_shared<PretendGpu>(true), std::nullopt)}) {
    EXPECT_EQ(peers[1]->network().payload_place(), Place::Host);
    EXPECT_TRUE(send(peers, 0, 1000));
  }
}

}  // namespace
}  // namespace tutti
