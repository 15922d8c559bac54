// Sends and receives whose contents show who sent them to whom.
#pragma once
#include <numeric>

#include "harness/harness.hpp"

namespace tutti::test {

inline std::vector<int> message(int from, int to, std::size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 10'000'000 * from + 100'000 * to + static_cast<int>(count));
  return values;
}

/// One rank's messages, which it checks at the end.
class Mail {
 public:
  explicit Mail(Rank& rank) : rank_(rank) {}

  /// These make their buffer at once, and return the call.
  Action send(int to, std::size_t count) {
    const auto out = rank_.array(message(rank_.index, to, count));
    return [=, this] {
      NCCL_OK(ncclSend(count > 0 ? out.data : nullptr, count, ncclInt32, to, rank_.comm, rank_.stream));
    };
  }
  Action receive(int from, std::size_t count) {
    const auto in = rank_.array(std::vector<int>(count, -1));
    received_.emplace_back(from, in);
    return [=, this] {
      NCCL_OK(ncclRecv(count > 0 ? in.data : nullptr, count, ncclInt32, from, rank_.comm, rank_.stream));
    };
  }

  void check() {
    for (const auto& [from, in] : received_) {
      EXPECT_TRUE(rank_.read(in) == message(from, rank_.index, in.count)) << in.count << " from rank " << from;
    }
  }

 private:
  Rank& rank_;
  std::vector<std::pair<int, Array<int>>> received_;
};

inline void in_turn(const std::vector<Action>& calls) {
  for (const Action& call : calls) call();
}

inline void together(const std::vector<Action>& calls) {
  grouped([&] { in_turn(calls); });
}

}  // namespace tutti::test
