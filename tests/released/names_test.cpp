// The device headers' usual names and their released ones mean the same, so a program may mix them.
#include <gtest/gtest.h>

#include <cstring>
#include <numeric>
#include <tutti/port.hpp>
#include <tutti/semaphore.hpp>
#include <type_traits>

namespace tutti {
namespace {

static_assert(std::is_same_v<LLFormat, NarrowPackets> && std::is_same_v<LL128Format, LinePackets>);
static_assert(std::is_same_v<SimpleFormat, PlainRows> && std::is_same_v<ProxyChannel, Relay>);
static_assert(std::is_same_v<AbortHandle, Watch> && std::is_same_v<SpinWait, Patience>);
static_assert(std::is_same_v<Channel::PutWithSignal, Channel::Notice> && kMaxSpan == kHorizon);

template <class Format>
void expect_a_row_to_arrive_with_its_flag() {
  alignas(128) std::byte slot[Format::kWireBytes]{};
  Row sent, received;
  std::iota(std::begin(sent.word), std::end(sent.word), 1);
  Format::write(slot, sent, 7);
  EXPECT_FALSE(try_read<Format>(received, slot, 8));
  ASSERT_TRUE(try_read<Format>(received, slot, 7));
  EXPECT_EQ(std::memcmp(&sent, &received, Format::kPayloadBytes), 0);
}

TEST(UsualNames, LLAndLL128RowsAreReadOnlyWithTheirFlag) {
  expect_a_row_to_arrive_with_its_flag<LLFormat>();
  expect_a_row_to_arrive_with_its_flag<LL128Format>();
}

TEST(UsualNames, ASpinWaitEndsAtTheAbortFlagAndNamesThePeer) {
  std::uint64_t stop = 1, awaited[2]{};
  const AbortHandle handle{&stop, awaited};
  SpinWait spin;
  while (spin.keep_waiting(handle, 1)) EXPECT_EQ(awaited[1], 0U);
  EXPECT_EQ(awaited[1], AbortHandle::kWaiting);
  EXPECT_TRUE(spin.should_check_abort());
  EXPECT_TRUE(spin.wears_thin());
  EXPECT_FALSE(SpinWait().should_check_abort());
  EXPECT_FALSE(SpinWait().wears_thin());
}

TEST(UsualNames, FunctionsAgreeWithTheirReleasedNames) {
  alignas(16) const std::byte data[32]{};
  const Rows<SimpleFormat> aligned(data, 16), unaligned(data + 1, 16);
  EXPECT_TRUE(aligned.is_aligned() && aligned.is_tidy());
  EXPECT_FALSE(unaligned.is_aligned() || unaligned.is_tidy());
  EXPECT_EQ(clamp_span(std::int64_t{1} << 40), kMaxSpan);
  EXPECT_EQ(within_horizon(std::int64_t{1} << 40), kMaxSpan);
  EXPECT_EQ(Warp::broadcast(5), 5U);
  EXPECT_EQ(Warp::share(5), 5U);
  const Port port{};
  EXPECT_EQ(&port.staged_path(), &port.courier);
}

}  // namespace
}  // namespace tutti
