// The ways to make a communicator, ask about it, and end it.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "harness/harness.hpp"
#include "non_blocking.hpp"

namespace tutti::test {
namespace {

void use(Rank& rank) { verify(rank, tour(rank.size(), {3000})); }

ncclUniqueId new_id() {
  ncclUniqueId id;
  NCCL_OK(ncclGetUniqueId(&id));
  return id;
}

TEST(Init, ReportsAVersionAndAStringForEveryError) {
  int version = 0;
  NCCL_OK(ncclGetVersion(&version));
  EXPECT_EQ(version, 23207);
  for (int code = 0; code <= ncclNumResults; ++code) EXPECT_STRNE(ncclGetErrorString(ncclResult_t(code)), "");
  EXPECT_NE(ncclGetLastError(nullptr), nullptr);
}

TEST(Init, IdsAreUnique) {
  const std::array ids{new_id(), new_id()};
  EXPECT_NE(std::memcmp(ids[0].internal, ids[1].internal, sizeof ids[0].internal), 0);
}

TEST(Init, EachThreadMakesItsOwnRank) {
  const ncclUniqueId id = new_id();
  Job(Layout::even(3, 1), std::vector<ncclComm_t>(3)).run([&](Rank& rank) {
    NCCL_OK(ncclCommInitRank(&rank.comm, rank.size(), id, rank.index));
    use(rank);
    NCCL_OK(ncclCommFinalize(rank.comm));
    EXPECT_EQ(async_error(rank.comm), ncclSuccess);
  });
}

TEST(Init, InitAllMakesEveryRank) {
  const std::array devices{0, 0, 0};
  std::vector<ncclComm_t> comms(devices.size());
  NCCL_OK(ncclCommInitAll(comms.data(), 3, devices.data()));
  Job job(Layout::even(3, 1), comms);
  verify_from_one_thread(job, tour(3, {3000}));
}

TEST(Init, OneRankNeedsNoId) {
  ncclComm_t comm = nullptr;
  NCCL_OK(ncclCommInitRank(&comm, 1, {}, 0));
  Job(spread(1), std::vector{comm}).run(use);
}

TEST(Init, ScalableInitTakesSeveralIds) {
  for (const int count : {1, 2, options().ranks}) {
    std::vector<ncclUniqueId> ids(count);
    for (auto& id : ids) id = new_id();
    Job(spread(), [&](ncclComm_t* comm, ncclUniqueId /*unused*/, int rank) {
      return ncclCommInitRankScalable(comm, options().ranks, rank, count, ids.data(), nullptr);
    }).run(use);
  }
}

TEST(Init, QueriesDescribeTheRank) {
  Job::shared().run([](Rank& rank) {
    std::array answers{-1, -1, -1};
    NCCL_OK(ncclCommUserRank(rank.comm, answers.data()));
    NCCL_OK(ncclCommCount(rank.comm, &answers[1]));
    NCCL_OK(ncclCommCuDevice(rank.comm, &answers[2]));
    EXPECT_EQ(answers, (std::array{rank.index, rank.size(), 0}));

    ncclCommProperties_t properties = NCCL_COMM_PROPERTIES_INITIALIZER;
    properties.multimemSupport = true;
    NCCL_OK(ncclCommQueryProperties(rank.comm, &properties));
    EXPECT_EQ(answers, (std::array{properties.rank, properties.nRanks, properties.cudaDev}));
    EXPECT_EQ(properties.deviceApiSupport, properties.ginType == NCCL_GIN_TYPE_PROXY);
    EXPECT_FALSE(properties.multimemSupport);
  });
}

/// The first `bytes` of a struct that starts with its size, right before a page that nothing may touch.
template <class Struct>
std::shared_ptr<Struct> truncated(Struct whole, std::size_t bytes) {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  auto* const pages =
      static_cast<char*>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) != 0) throw Failure("cannot make a guard page");
  whole.size = bytes;
  std::memcpy(pages + page - bytes, &whole, std::min(bytes, sizeof whole));
  return {reinterpret_cast<Struct*>(pages + page - bytes), [=](Struct* /*start*/) { munmap(pages, 2 * page); }};
}

TEST(Init, ReadsNothingPastAnyReleasesConfig) {
  const std::map<unsigned, std::size_t> sizes{{21400, 24}, {21700, 40}, {21800, 48}, {22600, 48},  {22700, 72},
                                              {22800, 80}, {22900, 88}, {23000, 96}, {23203, 120}, {24000, 200}};
  for (const auto& [version, size] : sizes) {
    ncclConfig_t whole = NCCL_CONFIG_INITIALIZER;
    whole.version = version;
    const auto config = truncated(whole, size);
    ncclComm_t comm = nullptr;
    EXPECT_EQ(ncclCommInitRankConfig(&comm, 1, {}, 0, config.get()), ncclSuccess) << version;
    NCCL_OK(ncclCommDestroy(comm));
  }
}

TEST(Init, IgnoresConfigFieldsNewerThanTheCallersVersion) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.version = 21400;
  config.maxCTAs = -5;
  ncclComm_t comm = nullptr;
  EXPECT_EQ(ncclCommInitRankConfig(&comm, 1, {}, 0, &config), ncclSuccess);
  NCCL_OK(ncclCommDestroy(comm));
}

TEST(Init, WritesNothingPastOlderProperties) {
  const auto properties = truncated<ncclCommProperties_t>(NCCL_COMM_PROPERTIES_INITIALIZER, 40);
  NCCL_OK(ncclCommQueryProperties(Job::shared()[1].comm, properties.get()));
  int rank = -1;
  std::memcpy(&rank, reinterpret_cast<char*>(properties.get()) + offsetof(ncclCommProperties_t, rank), sizeof rank);
  EXPECT_EQ(rank, 1);
}

TEST(NonBlocking, InitIsInProgressUntilThePeersCome) {
  const ncclUniqueId id = new_id();
  ncclConfig_t config = non_blocking();
  const Layout layout = spread(2);
  std::vector<ncclComm_t> comms(2);
  const auto init = [&](int rank) {
    const Environment host(host_variables(layout, rank));
    return ncclCommInitRankConfig(&comms[rank], 2, id, rank, &config);
  };
  ASSERT_EQ(init(0), ncclInProgress);
  EXPECT_EQ(async_error(comms[0]), ncclInProgress);
  int unused = 0;
  EXPECT_EQ(ncclAllReduce(&unused, &unused, 1, ncclInt32, ncclSum, comms[0], nullptr), ncclInvalidArgument);
  const ncclResult_t second = init(1);
  NCCL_OK(settle(second, comms[1]));
  NCCL_OK(settle(ncclInProgress, comms[0]));

  Job(layout, comms).run([](Rank& rank) {
    use(rank);
    // PyTorch reads the child's handle as soon as the parent is ready.
    ncclComm_t child = nullptr;
    NCCL_OK(settle(ncclCommSplit(rank.comm, 0, -rank.index, &child, nullptr), rank.comm));
    ASSERT_NE(child, nullptr);
    NCCL_OK(settle(ncclInProgress, child));
    verify(rank, rank.adopt(child, {1, 0}), {{.count = 100}});
    NCCL_OK(settle(ncclCommFinalize(rank.comm), rank.comm));
  });
}

TEST(NonBlocking, InitCanBeAbortedWhileItWaits) {
  for (const int rank : {0, 1}) {
    ncclConfig_t config = non_blocking();
    ncclComm_t comm = nullptr;
    ASSERT_EQ(ncclCommInitRankConfig(&comm, 2, new_id(), rank, &config), ncclInProgress);
    EXPECT_EQ(ncclCommAbort(comm), ncclSuccess);
  }
}

TEST(NonBlocking, TheEnvironmentCanAskForIt) {
  const Environment environment(Variables{{"NCCL_COMM_BLOCKING", "0"}});
  ncclComm_t comm = nullptr;
  ASSERT_EQ(ncclCommInitRank(&comm, 2, new_id(), 0), ncclInProgress);
  EXPECT_EQ(ncclCommAbort(comm), ncclSuccess);
}

TEST(Init, AbortsInOneGroupEndAllRanks) {
  Job job;
  job.run(use);
  grouped([&] {
    for (int rank = 0; rank < job.size(); ++rank) NCCL_OK(ncclCommAbort(job[rank].comm));
  });
  for (int rank = 0; rank < job.size(); ++rank) {
    int count = 0;
    EXPECT_EQ(ncclCommCount(std::exchange(job[rank].comm, nullptr), &count), ncclInvalidArgument);
  }
}

}  // namespace
}  // namespace tutti::test
