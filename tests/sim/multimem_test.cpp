// The device API on an NVSwitch with TUTTI_MULTICAST=1, where one team has all ranks, even on several hosts.
#include "../device_api/fixtures.hpp"
#include "driver/inspect.hpp"

// NVIDIA's nccl_device.h declares this.
extern "C" ncclResult_t ncclGetLsaMultimemDevicePointer(ncclWindow_t, size_t, std::byte**);

namespace tutti::test {
namespace {

/// What a multimem load would find on each GPU.
std::vector<Data> read_all(const std::byte* address, std::size_t bytes) {
  std::vector<Data> all;
  for (const std::byte* const member : sim::memory_behind(address)) all.push_back(read(member, bytes));
  return all;
}

using Multimem = OnEachRelease;
INSTANTIATE_TEST_SUITE_P(Headers, Multimem, testing::ValuesIn(all_releases()), name_of_release);

TEST_P(Multimem, PointersStandForEachMembersPart) {
  Job::shared().run([&](Rank& rank) {
    const Window earlier(rank, 64);
    const DevComm comm(rank, release(), {.lsa_barriers = 1, .multimem = true, .buffer_bytes = 1000});
    const Window window(rank, 3 * kMiB, 2 * kMiB + 8192);
    EXPECT_EQ(comm->teams()[1], (TeamFacts{rank.size(), rank.index, 1}));
    EXPECT_TRUE(comm->properties(rank.comm).value_or(Properties{true, true}).multimem);

    std::vector<Data> expected;
    expected.reserve(rank.size());
    for (int member = 0; member < rank.size(); ++member) expected.push_back(pattern(48, member));
    const Address near = earlier.at(16), far = window.at(3 * kMiB - 48);
    for (const Address& at : {near, far}) write(comm->lsa_pointer(at, next(rank)), expected[next(rank)]);
    write(comm->buffer(next(rank)), expected[next(rank)]);
    comm->sync(Barrier::Lsa, 0);
    for (const std::byte* all : {comm->multimem_pointer(near), comm->multimem_pointer(far), comm->multimem_buffer()})
      EXPECT_EQ(read_all(all, 48), expected);

    std::byte* from_the_host = nullptr;
    NCCL_OK(ncclGetLsaMultimemDevicePointer(far.window, far.offset, &from_the_host));
    EXPECT_EQ(from_the_host, comm->multimem_pointer(far));
    rank.barrier();
  });
}

TEST_P(Multimem, AWindowThatCannotBeBoundPointsAtNothing) {
  Job::shared().run([&](Rank& rank) {
    const DevComm comm(rank, release(), {.multimem = true});
    const Window plain(rank, 64, 0, MemoryKind::Plain);
    std::byte* from_the_host = plain.data;
    NCCL_OK(ncclGetLsaMultimemDevicePointer(plain.handle, 0, &from_the_host));
    EXPECT_EQ(from_the_host, nullptr);
    EXPECT_TRUE(read_all(comm->multimem_pointer(plain.at(0)), 1).empty());
  });
}

}  // namespace
}  // namespace tutti::test
