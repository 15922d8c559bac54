// The NCCL API between hosts that have networks of their own. Namespaces needs the wrapper in-namespaces, and
// Adapters needs softroce-run.
#include <fcntl.h>
#include <sched.h>
#include <tutti/layout.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "counters.hpp"
#include "harness/harness.hpp"

namespace tutti::test {
namespace {

constexpr std::size_t kLargest = 400'000;

void make_every_call(Rank& rank) { verify(rank, tour(rank.size(), {8, 5000, kLargest})); }

void run_command(const std::string& command) {
  if (std::system(command.c_str()) != 0) throw Failure(join(command, " failed"));  // NOLINT(cert-env33-c)
}

/// Rank 0 runs `cut` after one good call. The next must fail on both ranks, and each name the other.
void error_after(Rank& rank, const std::string& cut) {
  verify(rank, {{.count = 10}});
  rank.barrier();
  if (rank.index == 0) run_command(cut);
  rank.barrier();
  const auto data = rank.array(std::vector<float>(1000, 1));
  const ncclResult_t result = ncclAllReduce(data.data, data.data, data.count, ncclFloat, ncclSum, rank.comm, nullptr);
  EXPECT_TRUE(refused(result, ncclRemoteError, join("rank ", 1 - rank.index, " (")));
  rank.barrier();
  NCCL_OK(ncclCommAbort(std::exchange(rank.comm, nullptr)));
}

void run_in_namespaces(const Layout& layout, Variables variables, const Body& body) {
  ASSERT_EQ(access("/run/netns/host2", F_OK), 0) << "run these tests under in-namespaces";
  if (const auto rank = options().child) {
    const int space = open(join("/run/netns/host", layout.hosts[*rank]).c_str(), O_RDONLY | O_CLOEXEC);
    ASSERT_EQ(setns(space, CLONE_NEWNET), 0);
    close(space);
  }
  variables.insert({{"TUTTI_BACKEND", "host"}, {"NCCL_IB_DISABLE", "1"}, {"NCCL_SOCKET_IFNAME", ""}});
  run_as_processes(layout, variables, body);
}

void make_every_call_over_the_wire(Rank& rank) {
  const std::uint64_t before = bytes_sent_by("wire");
  make_every_call(rank);
  EXPECT_GT(bytes_sent_by("wire") - before, kLargest);
}

TEST(Namespaces, UnequalHostsFindTheirInterfaceAndMakeEveryCall) {
  run_in_namespaces({{0, 1, 2, 1, 0}}, {}, make_every_call_over_the_wire);
}

TEST(Namespaces, HostsMakeEveryCallOverIpv6) {
  if (access("/proc/net/if_inet6", F_OK) != 0) GTEST_SKIP() << "this kernel has no IPv6";
  run_in_namespaces(Layout::even(4, 2), {{"NCCL_SOCKET_FAMILY", "AF_INET6"}}, [](Rank& rank) {
    make_every_call_over_the_wire(rank);
    run_command("ss -6tH | grep -q ESTAB && ! ss -4tH | grep ESTAB");
    rank.barrier();
  });
}

TEST(Namespaces, ACutLinkIsAnErrorOnBothSides) {
  run_in_namespaces(Layout::even(2, 2), {{"TUTTI_HEARTBEAT_SECONDS", "2"}},
                    [](Rank& rank) { error_after(rank, "ip link set wire down"); });
  run_command("ip -netns host0 link set wire up");
}

TEST(Namespaces, AnOutageShorterThanTheHeartbeatOnlyDelaysCallsAndASplit) {
  static constexpr std::chrono::milliseconds kOutage{2500};
  run_in_namespaces(Layout::even(4, 2), {}, [](Rank& rank) {
    const auto with_outage = [&](const std::function<void()>& calls) {
      rank.barrier();
      std::jthread mender;
      if (rank.index == 0) {
        run_command("ip link set wire down");
        mender = std::jthread([] {
          std::this_thread::sleep_for(kOutage);
          run_command("ip link set wire up");
        });
      }
      rank.barrier();
      calls();
    };
    make_every_call(rank);
    with_outage([&] {
      const auto start = std::chrono::steady_clock::now();
      verify(rank, {{.count = 10}});
      const std::chrono::duration<double> pause = std::chrono::steady_clock::now() - start - kOutage;
      EXPECT_LT(pause.count(), 2) << "seconds after the network's return";
      make_every_call(rank);
    });
    with_outage([&] {
      ncclComm_t child = nullptr;
      NCCL_OK(ncclCommSplit(rank.comm, 0, 0, &child, nullptr));
      verify(rank, rank.adopt(child, {0, 1, 2, 3}), {{.count = 10}});
    });
  });
}

void make_every_call_over_a_plugin(Rank& rank) {
  tuttiLayout_t layout{};
  NCCL_OK(tuttiCommGetLayout(rank.comm, &layout));
  EXPECT_STREQ(layout.network, "plugin");
  make_every_call(rank);
}

TEST(Plugins, UnequalHostsMakeEveryCall) {
  run_as_processes({{0, 1, 2, 1, 0}}, {{"NCCL_NET_PLUGIN", "v11"}}, make_every_call_over_a_plugin);
}

TEST(Plugins, TheOneWithTheUsualNameIsLoadedUnasked) {
  const std::filesystem::path folder = join(testing::TempDir(), "tutti-plugin-", getpid());
  const std::filesystem::path plugins = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "plugin";
  if (!options().child) {
    std::filesystem::create_directory(folder);
    std::filesystem::create_symlink(plugins / "libnccl-net-v9.so", folder / "libnccl-net.so");
  }
  run_as_processes(Layout::even(2, 2), {{"LD_LIBRARY_PATH", folder}, {"NCCL_IB_DISABLE", "1"}},
                   make_every_call_over_a_plugin);
  std::filesystem::remove_all(folder);
}

/// Host h has `rails` adapters from rxe(2h) on.
void run_on_softroce(const Layout& layout, int rails, const Body& body) {
  ASSERT_EQ(access("/sys/class/infiniband/rxe3", F_OK), 0) << "run these tests under softroce-run";
  const int first = 2 * layout.hosts[options().child.value_or(0)];
  const Environment adapters({{"NCCL_IB_HCA", join("rxe", first, ",rxe", first + rails - 1)}});
  // To Soft-RoCE, the usual seven retries mean for ever.
  run_as_processes(layout, {{"NCCL_IB_RETRY_CNT", "6"}, {"NCCL_IB_TIMEOUT", "16"}}, body);
}

void expect_every_call_to_use_all_adapters(const Layout& layout) {
  const std::array<std::string, 4> rails{"rail0", "rail1", "rail2", "rail3"};
  std::map<std::string, std::uint64_t> before{{"lo", bytes_sent_by("lo")}};
  for (const std::string& rail : rails) before[rail] = bytes_sent_by(rail);
  run_on_softroce(layout, 2, make_every_call);
  for (const std::string& rail : rails) EXPECT_GT(bytes_sent_by(rail) - before[rail], kLargest / 2) << rail;
  EXPECT_LT(bytes_sent_by("lo") - before["lo"], kLargest / 2);
}

TEST(Adapters, TwoRanksAHostTakeOneEachWithNoSettingToAskForVerbs) {
  expect_every_call_to_use_all_adapters(Layout::even(4, 2));
}

TEST(Adapters, OneRankAHostStripesOverBoth) { expect_every_call_to_use_all_adapters(Layout::even(2, 2)); }

/// While it lives, rxe0 reaches only rxe2, and rxe1 only rxe3.
struct SeparateRails {
  SeparateRails() { plug("link add other up type bridge", "other"); }
  ~SeparateRails() { plug("link del other", "switch"); }

  static void plug(const char* first, const char* bridge) {
    if (options().child) return;
    run_command(join("ip ", first, " && ip link set port1 master ", bridge, " && ip link set port3 master ", bridge));
  }
};

TEST(Adapters, EveryCallKeepsToRailsThatAreNotJoinedAlsoAfterAReordering) {
  const SeparateRails rails;
  const std::uint64_t before = bytes_sent_by("lo");
  run_on_softroce(Layout::even(4, 2), 2, [](Rank& rank) {
    make_every_call(rank);
    const std::vector<int> order{0, 1, 3, 2};
    ncclComm_t child = nullptr;
    NCCL_OK(ncclCommSplit(rank.comm, 0, order[rank.index], &child, nullptr));
    verify(rank, rank.adopt(child, order), tour(4, {kLargest}));
  });
  EXPECT_LT(bytes_sent_by("lo") - before, kLargest);
}

TEST(Adapters, CallsGoOnOverTcpWhenTheOnlyPortFallsSilent) {
  run_on_softroce(Layout::even(2, 2), 1, [](Rank& rank) {
    verify(rank, {{.count = 10}});
    rank.barrier();
    if (rank.index == 0) run_command("ip link set port2 nomaster");
    rank.barrier();
    const std::uint64_t before = bytes_sent_by("lo");
    make_every_call(rank);
    EXPECT_GT(bytes_sent_by("lo") - before, kLargest);
  });
  run_command("ip link set port2 master switch");
}

}  // namespace
}  // namespace tutti::test
