// The parts that need no socket and no adapter.
#include <cstring>
#include <set>
#include <thread>

#include "expectations.hpp"
#include "transport/net/hot_sockets.hpp"
#include "transport/net/request_ring.hpp"
#include "transport/net/tcp/frame.hpp"
#include "transport/net/transport.hpp"
#include "transport/net/verbs/send_budget.hpp"
#include "transport/net/verbs/signal_message.hpp"

namespace tutti {
namespace {

class Queue : public testing::Test {
 protected:
  HostDevice device_;
  RequestRing ring_{device_, Place::Device};
  ProxyQueue queue_ = ring_.queue();
  std::uint64_t stop_ = 1;  // So that a wait which cannot end returns false.
  std::array<std::uint64_t, 2> awaited_{};
  Watch watch_{&stop_, awaited_.data()};
};

TEST_F(Queue, FlushWaitsForItsOwnTicketOnlyAndNamesThePeer) {
  const auto slow = queue_.push({}, watch_, 1);
  const auto quick = queue_.push({}, watch_, 0);
  ring_.finish(quick);
  EXPECT_TRUE(queue_.flush(quick, watch_, 0));
  EXPECT_FALSE(queue_.flush(slow, watch_, 1));
  EXPECT_EQ(awaited_, (std::array<std::uint64_t, 2>{0, 1}));
}

TEST_F(Queue, ASlotIsNotReusedBeforeItsRequestIsDone) {
  for (std::uint64_t i = 1; i <= ProxyQueue::kSlots; ++i) ASSERT_EQ(queue_.push({.value = i}, watch_, 0), i);
  for (std::uint64_t i = 2; i <= ProxyQueue::kSlots; ++i) ring_.finish(i);
  EXPECT_EQ(queue_.push({}, watch_, 0), 0);
  EXPECT_EQ(ring_.take().value().request.value, 1);
}

TEST_F(Queue, ManyPushersLoseNothingAndKeepTheirOwnOrder) {
  constexpr int kPushers = 4;
  constexpr std::uint64_t kEach = 3000;
  stop_ = 0;
  std::thread pushers([&] {
    in_threads(kPushers, [&](int pusher) {
      for (std::uint64_t i = 1; i <= kEach; ++i) queue_.push({.route = RouteId(pusher), .value = i}, watch_, 0);
    });
  });
  std::array<std::uint64_t, kPushers> last{};
  for (std::uint64_t count = 0; count < kPushers * kEach; ++count) {
    std::optional<RequestRing::Taken> taken;
    ASSERT_TRUE(eventually([&] { return (taken = ring_.take()).has_value(); }));
    EXPECT_EQ(taken.value().request.value, ++last.at(taken.value().request.route));
    taken.value().receipt.finish();
  }
  pushers.join();
}

class Registered : public testing::Test {
 protected:
  void read(const Bytes& stream, std::size_t piece) {
    FrameReader reader(regions_);
    for (std::size_t at = 0; at < stream.size(); at += piece)
      reader.consume(std::as_bytes(std::span(stream).subspan(at, std::min(piece, stream.size() - at))));
  }

  std::array<char, 8> inbox_{};
  std::array<std::uint64_t, 2> semaphores_{};
  Regions regions_;
  RegionId inbox_region_ = regions_.add(std::as_writable_bytes(std::span(inbox_)));
  RegionId signal_region_ = regions_.add(std::as_writable_bytes(std::span(semaphores_)));
};
using Frames = Registered;
using SignalMessages = Registered;

TEST_F(Frames, MayBeCutAnywhere) {
  const Bytes stream = to_bytes(Frame{0, 1, 1, 3, 0, 7}) + "abc" + to_bytes(Frame{0, 1, 6, 2}) + "yz" +
                       to_bytes(Frame{0, 1, 0, 0, 8, 9});
  for (std::size_t piece = 1; piece <= stream.size(); ++piece) {
    inbox_ = {};
    semaphores_ = {};
    read(stream, piece);
    EXPECT_EQ(inbox_, (std::array<char, 8>{0, 'a', 'b', 'c', 0, 0, 'y', 'z'}));
    EXPECT_EQ(semaphores_, (std::array<std::uint64_t, 2>{7, 9}));
  }
}

TEST_F(Frames, SignalOnlyOnceThePayloadIsWhole) {
  read(to_bytes(Frame{0, 1, 0, 3, 0, 7}) + "ab", 100);
  EXPECT_EQ(semaphores_[0], 0);
}

TEST_F(Frames, ThatReachOutsideRegisteredMemoryAreRefusedUnwritten) {
  constexpr std::uint64_t kHuge = ~std::uint64_t{0} - 1;
  for (const Frame& frame :
       {Frame{2, 1, 0, 1}, Frame{0, 1, 8, 1}, Frame{0, 1, 0, 9}, Frame{0, 1, kHuge, 4}, Frame{0, 1, 4, kHuge},
        Frame{0, 2, 0, 0, 0, 1}, Frame{0, 1, 0, 0, 16, 1}, Frame{0, 1, 0, 0, 4, 1}, Frame{0, 1, 0, 0, kHuge - 6, 1}})
    EXPECT_THROW(read(to_bytes(frame) + "123456789", 100), Error);
  EXPECT_EQ(inbox_, (std::array<char, 8>{}));
  EXPECT_EQ(semaphores_, (std::array<std::uint64_t, 2>{}));
}

TEST_F(SignalMessages, WaitForEveryCopyAndForTheirPredecessors) {
  SignalReorderBuffer reorder;
  const SignalMessage striped{.sequence = 0, .signal = 0, .value = 1, .region = signal_region_, .copies = 2};
  reorder.add({.sequence = 1, .signal = 8, .value = 2, .region = signal_region_});
  reorder.publish(regions_);
  reorder.add(striped);
  reorder.publish(regions_);
  EXPECT_EQ(semaphores_, (std::array<std::uint64_t, 2>{}));
  reorder.add(striped);
  reorder.publish(regions_);
  EXPECT_EQ(semaphores_, (std::array<std::uint64_t, 2>{1, 2}));
  EXPECT_THROW(reorder.add(striped), Error);
  EXPECT_THROW(reorder.add({.sequence = 2 + SignalReorderBuffer::kWindow}), Error);
}

TEST(HotSockets, AreTheOneOrTwoThatAllRecentInputCameFrom) {
  using Turns = std::multiset<std::optional<HotSockets::Key>>;
  HotSockets hot;
  const auto turns_after = [&](std::initializer_list<HotSockets::Key> inputs) {
    for (const HotSockets::Key key : inputs) hot.note_input(key);
    return Turns{hot.next(), hot.next()};
  };
  const Turns none{std::nullopt, std::nullopt};
  EXPECT_EQ(turns_after({5, 7, 5, 7, 5, 7, 5}), none);
  EXPECT_EQ(turns_after({7}), (Turns{5, 7}));
  EXPECT_EQ(turns_after({9}), none);
  EXPECT_EQ(turns_after({9, 9, 9, 9, 9, 9, 9}), (Turns{9, 9}));
  hot.forget();
  EXPECT_EQ(turns_after({3}), none);
}

TEST(SendBudget, StopsAtTheQueuesDepthAndAtTheSharedRoom) {
  std::uint64_t shared = 3;
  SendBudget one(2, shared);
  one.post();
  one.post();
  EXPECT_FALSE(one.has_room());
  {
    SendBudget other(2, shared);
    other.post();
    EXPECT_FALSE(other.has_room());
    one.complete(1);
    EXPECT_TRUE(one.has_room() && other.has_room());
  }
  EXPECT_EQ(shared, 2);
}

TEST(Keepalive, ARanksFirstLinksAreProbedEachSecondAndAllTogetherSeldom) {
  EXPECT_EQ(keepalive_seconds_of(31), 1);
  double probes_a_second = 0;
  for (int link = 0; link < 4096; ++link) probes_a_second += 1.0 / keepalive_seconds_of(link);
  EXPECT_LT(probes_a_second, 400);
  EXPECT_LT(keepalive_seconds_of(32'767), Settings().heartbeat_seconds);
}

}  // namespace
}  // namespace tutti
