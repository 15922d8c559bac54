#include <list>

#include "../watchdog/faults.hpp"
#include "recording.hpp"

namespace {

using tutti::ProfilerEvent;

// As in NCCL's profiler_v5.h.
static_assert(offsetof(ProfilerEvent, rank) == 16 && offsetof(ProfilerEvent, collective) == 24);
static_assert(offsetof(ProfilerEvent::Collective, type) == 48 && offsetof(ProfilerEvent::Collective, group) == 80);
static_assert(offsetof(ProfilerEvent::Transfer, peer) == 32 && offsetof(ProfilerEvent::Transfer, group) == 40);

struct Recorded {
  ProfilerEvent event;
  int stops = 0;
  std::uint64_t ended_nanoseconds = 0;

  const Recorded& parent() const { return *static_cast<const Recorded*>(event.parent); }
};

struct Recording {
  tutti::ProfilerPlugin::Identity identity;
  std::string name;
  std::list<Recorded> events;
  bool is_finalized = false;

  std::vector<const Recorded*> of_type(std::uint64_t type) const {
    std::vector<const Recorded*> found;
    for (const Recorded& one : events)
      if (one.event.type == type) found.push_back(&one);
    return found;
  }
};

std::mutex mutex;
std::map<int, Recording> recordings;  // By rank.
int wanted_events = 0;
ncclResult_t init_result = ncclSuccess;

}  // namespace

ncclResult_t record_init(void** context, int* mask, tutti::ProfilerPlugin::Identity identity, Logger log) {
  const std::lock_guard lock(mutex);
  log(2, 0, __FILE__, __LINE__, "rank %d says %s", identity.rank, "two\nlines");
  *context = &(recordings[identity.rank] = {identity, identity.name != nullptr ? identity.name : "none"});
  *mask = wanted_events;
  return init_result;
}

ncclResult_t record_start(void* context, void** handle, ProfilerEvent* event) {
  const std::lock_guard lock(mutex);
  *handle = &static_cast<Recording*>(context)->events.emplace_back(Recorded{*event});
  return ncclSuccess;
}

ncclResult_t record_stop(void* handle) {
  const std::lock_guard lock(mutex);
  ++static_cast<Recorded*>(handle)->stops;
  return ncclSuccess;
}

ncclResult_t record_state(void* handle, int state, const std::uint64_t* argument) {
  const std::lock_guard lock(mutex);
  if (state == 22) static_cast<Recorded*>(handle)->ended_nanoseconds = *argument;
  return ncclSuccess;
}

ncclResult_t record_finalize(void* context) {
  const std::lock_guard lock(mutex);
  static_cast<Recording*>(context)->is_finalized = true;
  return ncclSuccess;
}

namespace tutti::test {
namespace {

/// Two sums, the second with rank 1 late, and then a send and a receive in one group.
void make_calls(Rank& rank) {
  const Array<int> values = rank.array<int>({1, 2, 3, 4, 5, 6});
  sum_rightly(rank);
  rank.barrier();
  if (rank.index == 1) std::this_thread::sleep_for(200ms);
  sum_rightly(rank);
  NCCL_OK(ncclGroupStart());
  NCCL_OK(ncclSend(values.data, 3, ncclInt32, 1 - rank.index, rank.comm, rank.stream));
  NCCL_OK(ncclRecv(values.data + 3, 3, ncclInt32, 1 - rank.index, rank.comm, rank.stream));
  NCCL_OK(ncclGroupEnd());
  rank.barrier();
}

void run_with(const char* plugin, int events, const Body& body = make_calls, ncclResult_t result = ncclSuccess) {
  recordings.clear();
  wanted_events = events;
  init_result = result;
  const Environment variables(Variables{{"NCCL_PROFILER_PLUGIN", plugin}});
  Job(spread(2), [](ncclComm_t* comm, ncclUniqueId id, int rank) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.commName = "tp";
    return ncclCommInitRankConfig(comm, 2, id, rank, &config);
  }).run(body);
  EXPECT_TRUE(eventually([&] {
    const std::lock_guard lock(mutex);
    return result != ncclSuccess ||
           std::ranges::all_of(recordings, [](const auto& entry) { return entry.second.is_finalized; });
  }));
}

TEST(ProfilerPlugin, SeesEachCallUnderItsGroupAndEachKernelUnderItsCall) {
  run_with("v5", kKernelEvent);
  const Recording& seen = recordings.at(0);
  EXPECT_EQ(seen.name, "tp");
  EXPECT_EQ(seen.identity.ranks, 2);
  EXPECT_EQ(seen.identity.hash, recordings.at(1).identity.hash);
  for (const Recorded& one : seen.events) EXPECT_EQ(one.stops, 1);
  EXPECT_EQ(seen.of_type(kGroupEvent).size(), 3);

  const Recorded& sum = *seen.of_type(kCollectiveEvent).at(1);
  const ProfilerEvent::Collective& call = sum.event.collective;
  EXPECT_EQ(join(call.function, ' ', call.count, ' ', call.type, ' ', call.sequence), "AllReduce 256 ncclInt32 1");
  EXPECT_EQ(sum.parent().event.type, kCollectiveApiEvent);
  EXPECT_EQ(sum.parent().parent().event.type, kGroupApiEvent);
  EXPECT_EQ(call.group, seen.of_type(kGroupEvent).at(1));
  const ProfilerEvent::Transfer& receive = seen.of_type(kTransferEvent).at(1)->event.transfer;
  EXPECT_EQ(join(receive.function, ' ', receive.count, ' ', receive.peer), "Recv 3 1");

  const std::vector<const Recorded*> kernels = seen.of_type(kKernelEvent);
  ASSERT_EQ(kernels.size(), 4);
  EXPECT_EQ(&kernels[1]->parent(), &sum);
  EXPECT_GE(kernels[1]->event.kernel.start_nanoseconds, kernels[0]->ended_nanoseconds);
  EXPECT_GT(kernels[1]->ended_nanoseconds, kernels[1]->event.kernel.start_nanoseconds + 20'000'000)
      << "it waited for rank 1";
}

TEST(ProfilerPlugin, OfVersionFourGetsItsOwnArgumentsAndParents) {
  run_with("libnccl-profiler-v4.so", kCollectiveEvent);
  const Recording& seen = recordings.at(1);
  EXPECT_EQ(seen.name, "tp");
  EXPECT_EQ(seen.of_type(kCollectiveEvent).at(0)->parent().event.type, kGroupEvent);
  EXPECT_EQ(seen.events.size(), 5) << "three groups and two sums";
}

TEST(ProfilerPlugin, GetsNothingThatItDidNotAskFor) {
  run_with("v5", 0);
  EXPECT_TRUE(recordings.at(0).events.empty());
}

TEST(ProfilerPlugin, SeesACapturedCallOnceAndNoKernelOfIt) {
  SKIP_WITHOUT_GPU();
  run_with("v5", kKernelEvent, [](Rank& rank) {
    const Sum sum(rank, 256);
    rank.capture([&] { NCCL_OK(sum.enqueue()); }).launch(rank.stream);
    sum.expect_right();
  });
  EXPECT_TRUE(recordings.at(0).of_type(kCollectiveApiEvent).at(0)->event.collective_api.is_captured);
  EXPECT_TRUE(recordings.at(0).of_type(kKernelEvent).empty());
}

TEST(ProfilerPlugin, ThatIsMissingTooOldOrFailsCostsOneWarningAndNoCall) {
  const CapturedStderr printed;
  run_with("absent", kKernelEvent);
  run_with("v3", kKernelEvent);
  run_with("NONE", kKernelEvent);
  run_with("v5", kKernelEvent, make_calls, ncclSystemError);
  EXPECT_TRUE(recordings.at(0).events.empty());
  EXPECT_TRUE(
      mentions(printed.text(), {"\"absent\" cannot be loaded", "\"v3\" is not used", "\"v5\" failed to start"}));
  EXPECT_EQ(printed.count("\n"), 3);
}

TEST(ProfilerPlugin, LogsThroughOursOneLineAtATime) {
  const CapturedStderr printed;
  const Environment variables(Variables{{"NCCL_DEBUG", "WARN"}});
  run_with("v5", 0);
  EXPECT_EQ(printed.count(R"(rank 1 says two\nlines)"), 1);
}

}  // namespace
}  // namespace tutti::test
