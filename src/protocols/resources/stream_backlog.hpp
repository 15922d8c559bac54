// CUDA makes a thread wait once about a thousand steps of a stream are pending, and those may be waiting for something
// that the thread has yet to do. A kernel is one step, but a call by the copy engines is many. So they are counted.
#pragma once
#include "backend/launcher.hpp"

namespace tutti {

/// For the thread that is between a Launcher's begin() and end().
class StreamBacklog {
 public:
  /// It leaves most of the queue to kernels, and to the program.
  static constexpr std::int64_t kMostSteps = 384;

  /// `ended` is a zeroed word of host memory.
  explicit StreamBacklog(std::uint64_t* ended) : ended_(ended) {}

  bool has_room_for(std::int64_t steps) const {
    const std::uint32_t pending = issued_ - static_cast<std::uint32_t>(load_relaxed(ended_));
    return pending + steps <= kMostSteps;
  }

  /// Counts the `steps` that have just been launched, until the stream has passed them.
  void add(std::int64_t steps, Launcher& launcher) {
    issued_ += static_cast<std::uint32_t>(steps);
    const StreamWord mark{ended_, issued_};
    launcher.write_and_wait({&mark, 1}, {});
  }

 private:
  std::uint64_t* ended_;
  std::uint32_t issued_ = 0;
};

}  // namespace tutti
