#pragma once
#include <algorithm>
#include <cstring>
#include <random>

#include "expectations.hpp"

namespace tutti {

/// Rank 0 sends rounds of random sizes through four slots, and rank 1 returns credit, until `is_done`. Both ends write
/// over a slot as soon as they may, so an op that is lost, repeated or replayed from its source shows. Each call goes
/// on from the last.
class Stream {
 public:
  explicit Stream(const Peers& peers, std::size_t longest = 600'000)
      : from_(*peers[0]), to_(*peers[1]), out_(from_.route_to(1)), back_(to_.route_to(0)), longest_(longest) {}

  void run(const std::function<bool()>& is_done) {
    do {
      for (std::size_t slot = 0; slot < kSlots; ++slot) send(slot, round_ + slot);
      for (std::size_t slot = 0; slot < kSlots && !has_failed(); ++slot) receive(slot, round_ + slot);
      round_ += kSlots;
    } while (!has_failed() && !is_done());
    EXPECT_EQ(fault_of(from_) + fault_of(to_), "");
  }

  void run_once() {
    run([] { return true; });
  }

  void await_credits() { EXPECT_TRUE(from_.await(0, round_ - 1)); }

 private:
  static constexpr std::size_t kSlots = 4;
  static constexpr std::byte kUsed{0xee};

  static bool has_failed() { return testing::Test::HasFailure(); }
  std::size_t bytes_of(std::uint64_t round) const {
    return 1 + std::mt19937_64(round)() % (round % 2 == 0 ? longest_ : 100);
  }

  void send(std::size_t slot, std::uint64_t round) {
    const std::size_t at = slot * longest_;
    ASSERT_TRUE(round <= kSlots || from_.await(0, round - kSlots));
    if (round > kSlots) {
      const std::span used(to_.inbox() + at, bytes_of(round - kSlots));
      ASSERT_TRUE(std::ranges::all_of(used, [](std::byte each) { return each == kUsed; }))
          << "written twice: " << round;
    }
    fill(from_.outbox() + at, bytes_of(round), round);
    ASSERT_TRUE(from_.flush(from_.push({out_, at, at, bytes_of(round), 0, round}))) << round;
    std::memset(from_.outbox() + at, 0, bytes_of(round));
  }

  void receive(std::size_t slot, std::uint64_t round) {
    std::byte* const data = to_.inbox() + slot * longest_;
    ASSERT_TRUE(to_.await(0, round)) << round;
    const std::uint64_t now = to_.semaphore(0);
    ASSERT_GE(now, std::exchange(highest_, now));
    ASSERT_TRUE(holds(data, bytes_of(round), round)) << round;
    std::fill_n(data, bytes_of(round), kUsed);
    to_.push({.route = back_, .signal = 0, .value = round});
  }

  Peer& from_;
  Peer& to_;
  RouteId out_;
  RouteId back_;
  std::size_t longest_;
  std::uint64_t round_ = 1;
  std::uint64_t highest_ = 0;
};

inline std::uint64_t times_healed(Peer& peer) {
  std::uint64_t times = 0;
  for (const LinkHealth& link : peer.network().health().notable) times += link.times_healed;
  return times;
}

}  // namespace tutti
