#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

namespace tutti {

/// The sockets that are worth reading without asking epoll first. While all input comes from one or two, trying them
/// in turn saves a system call for each message. With more, a round of tries takes longer than asking.
class HotSockets {
 public:
  using Key = std::uint64_t;

  void note_input(Key key) {
    recent_[inputs_++ % kInputsJudged] = key;
    if (inputs_ < forgotten_ + kInputsJudged) return;
    hot_ = recent_;
    std::ranges::sort(hot_);
    count_ = static_cast<std::size_t>(std::unique(hot_.begin(), hot_.end()) - hot_.begin());
  }

  std::size_t inputs() const { return inputs_; }

  /// For when a socket has gone.
  void forget() {
    forgotten_ = inputs_;
    count_ = 0;
  }

  /// Whose turn it is. Empty if none is hot.
  std::optional<Key> next() {
    if (count_ == 0 || count_ > kMost) return std::nullopt;
    return hot_[turns_++ % count_];
  }

 private:
  static constexpr std::size_t kMost = 2;
  static constexpr std::size_t kInputsJudged = 8;

  std::array<Key, kInputsJudged> recent_{};
  std::array<Key, kInputsJudged> hot_{};
  std::size_t count_ = 0;
  std::size_t inputs_ = 0;
  std::size_t forgotten_ = 0;
  std::size_t turns_ = 0;
};

}  // namespace tutti
