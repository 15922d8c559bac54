// Pools and segments.
#include "scenario.hpp"

namespace tutti::test {
namespace {

SCENARIO(Pool, HandsOutTheSameOffsetsAndReusesFreedRoom) {
  Pool pool;
  EXPECT_FALSE(pool.is_initialized());
  pool.initialize(rank.comm, 4096);
  EXPECT_TRUE(pool.is_initialized());
  EXPECT_TRUE(Pool::is_supported(rank.comm));

  const Buffer first = pool.allocate(1000), second = pool.allocate(2048);
  EXPECT_EQ(std::tuple(first.handle, first.size, first.offset), std::tuple(0, 1000U, 0U));
  EXPECT_EQ(std::tuple(second.handle, second.size, second.offset), std::tuple(1, 2048U, 1024U));
  EXPECT_EQ(pool.get(1).address, static_cast<char*>(first.address) + 1024);
  pool.deallocate(first);
  EXPECT_FALSE(pool.get(0).is_valid());
  EXPECT_TRUE(throws([&] { pool.deallocate(first); }, ncclInvalidArgument, "no buffer 0"));
  EXPECT_TRUE(throws([&] { pool.allocate(1025); }, ncclInvalidUsage,
                     "1025 bytes were asked for, and 2048 of 4096 are free, 1024 in one piece"));
  EXPECT_TRUE(throws([&] { pool.allocate(0); }, ncclInvalidArgument, "size is 0"));
  EXPECT_EQ(pool.allocate(1024).address, first.address);
  rank.barrier();
}

SCENARIO(Pool, BuffersServeEveryCollective) {
  const Pool pool(rank.comm, 8 * kMiB);
  const Buffer buffer = pool.allocate(8 * kMiB);
  rank.memory = {static_cast<std::byte*>(buffer.address), buffer.size};
  rank.barrier();
  Calls calls;
  for (const std::size_t bytes : {64, 100'000})
    for (const Kind kind : kCollectives) calls.push_back(sized(kind, bytes, rank.size()));
  verify(rank, calls);
  rank.barrier();
}

/// Whether an all-reduce of `bytes` in a window takes the direct protocol, which alone compares the ranks' offsets.
bool goes_direct(Rank& rank, void* window, std::size_t bytes) {
  char* const skewed = static_cast<char*>(window) + std::ptrdiff_t{512} * rank.index;
  rank.barrier();
  ncclAllReduce(skewed, skewed, bytes, ncclInt8, ncclSum, rank.comm, rank.stream);
  rank.barrier();
  const ncclResult_t result = tuttiCommFlush(rank.comm);
  const std::string message = result == ncclSuccess ? "" : ncclGetLastError(rank.comm);
  EXPECT_TRUE(result == ncclSuccess || message.find("other windows or offsets") != std::string::npos) << message;
  return result != ncclSuccess;
}

TEST(Pool, CollectivesTakeTheDirectProtocolAtEverySize) {
  for (const std::size_t bytes : {std::size_t{1}, kKiB, 64 * kKiB, 8 * kMiB}) {
    Job(spread(2 * options().hosts)).run([&](Rank& rank) {
      const Pool pool(rank.comm, 9 * kMiB);
      EXPECT_TRUE(goes_direct(rank, pool.allocate(9 * kMiB).address, bytes)) << bytes << " bytes";
    });
  }
}

TEST(Pool, GivesWayToAForcedAlgorithm) {
  Job(spread(2), {{"TUTTI_ALGO", "staged"}}).run([](Rank& rank) {
    const Pool pool(rank.comm, kMiB);
    EXPECT_FALSE(goes_direct(rank, pool.allocate(kMiB).address, kKiB));
  });
}

TEST(Pool, LeavesOtherWindowsToTheTuner) {
  Job(spread(2)).run([](Rank& rank) {
    const Pool pool(rank.comm, kMiB);
    void* const memory = rank.allocate(2 * kMiB, MemoryKind::Library).data.get();
    ncclWindow_t window = nullptr;
    NCCL_OK(ncclCommWindowRegister(rank.comm, memory, 2 * kMiB, &window, NCCL_WIN_COLL_SYMMETRIC));
    EXPECT_FALSE(goes_direct(rank, memory, 16));
    NCCL_OK(ncclCommWindowDeregister(rank.comm, window));
  });
}

SCENARIO(Pool, MustHaveOneSize) {
  EXPECT_TRUE(throws([&] { Pool(rank.comm, 4096 + rank.index); }, ncclInvalidArgument, "rank 1 for 4097"));
}

SCENARIO(Segments, WriteNotifyAndReadReachEveryRank) {
  constexpr std::size_t kBytes = kMiB + 17;
  for (const tuttiPlace_t place : {tuttiPlaceHost, tuttiPlaceDevice}) {
    const tutti::Environment environment(rank.comm, 3 * kBytes + rank.index, place);
    const auto& [runtime, segment] = environment;
    EXPECT_EQ(std::pair(runtime.rank(), runtime.size()), std::pair(rank.index, rank.size()));
    const auto part = [&, data = segment.data()](int index) { return bytes_at(data, index * kBytes, kBytes); };
    rank.write(part(0), pattern(kBytes, rank.index));
    segment.write(0, next(rank), kBytes, kBytes);
    segment.notify(next(rank), 7, 100 + rank.index);
    const Notification taken = segment.wait(previous(rank), 5, 4).value();
    EXPECT_EQ(std::pair(taken.id, taken.value), std::pair(7, std::uint64_t{100} + previous(rank)));
    EXPECT_TRUE(rank.read(part(1)) == pattern(kBytes, previous(rank)));
    EXPECT_FALSE(segment.wait(TUTTI_ANY_RANK, 0, TUTTI_NOTIFICATIONS, 1ms));

    runtime.barrier();
    segment.read(2 * kBytes, partner(rank), 0, kBytes);
    EXPECT_TRUE(rank.read(part(2)) == pattern(kBytes, partner(rank)));
    runtime.barrier();
    segment.write(0, partner(rank), kBytes, kBytes);
    runtime.barrier();
    EXPECT_TRUE(rank.read(part(1)) == pattern(kBytes, partner(rank)));
    runtime.barrier();
  }
}

SCENARIO(Segments, CheckBoundsAgainstEachRanksSize) {
  Segment segment(rank.comm, 100 + rank.index);
  const int last = rank.size() - 1;
  segment.write(0, last, 100 + last, 0);
  EXPECT_TRUE(throws([&] { segment.write(0, 0, 99, 2); }, ncclInvalidArgument, "outside the 100 bytes of rank 0"));
  EXPECT_TRUE(throws([&] { segment.read(0, 0, SIZE_MAX, 2); }, ncclInvalidArgument, "outside"));
  EXPECT_TRUE(throws([&] { segment.read(99 + rank.index, 0, 0, 2); }, ncclInvalidArgument, "outside"));
  EXPECT_TRUE(throws([&] { segment.write(0, -1, 0, 1); }, ncclInvalidArgument, "peer is -1"));
  EXPECT_TRUE(throws([&] { segment.notify(0, TUTTI_NOTIFICATIONS); }, ncclInvalidArgument, "notification 4096"));
  EXPECT_TRUE(throws([&] { segment.notify(0, 0, 0); }, ncclInvalidArgument, "value is 0"));
  EXPECT_TRUE(throws([&] { segment.wait(0, 4090, 7); }, ncclInvalidArgument, "notification 4096"));
  Communicator(rank.comm).barrier();
  segment.close();
  EXPECT_TRUE(throws([&] { segment.notify(0, 0); }, ncclInvalidArgument, "segment is NULL"));
}

TEST(Segments, ABadSizeOnOneRankFailsAll) {
  Job().run([](Rank& rank) {
    tuttiSegment_t segment = nullptr;
    EXPECT_NE(tuttiSegmentCreate(rank.comm, rank.index == 1 ? 0 : 8, tuttiPlaceHost, &segment), ncclSuccess);
    EXPECT_NE(std::string(ncclGetLastError(nullptr)).find("the size is 0"), std::string::npos);
    rank.barrier();
  });
}

TEST(Print, PrefixesEachLineAndTreatsTheMessageAsText) {
  const Communicator alone(Communicator::unique_id(), 1, 0);
  testing::internal::CaptureStdout();
  alone.print("100%s {}\n\r[1] forged\x1b\n");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "[0] 100%s {}\n[0] \\x0d[1] forged\\x1b\n");
}

}  // namespace
}  // namespace tutti::test
