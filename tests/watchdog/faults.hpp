// What the end-to-end tests of faults share. They see the library only through NCCL's API.
#pragma once
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "../bootstrap/expectations.hpp"
#include "captured_stderr.hpp"
#include "harness/harness.hpp"

namespace tutti::test {

using namespace std::chrono_literals;

/// Longer than the watchdog takes to find anything.
constexpr auto kQuietSpell = 1200ms;

/// Waits for a fault. It must say what is expected, drain the stream and fail later calls.
inline void expect_fault(Rank& rank, ncclResult_t code, const std::vector<std::string>& phrases) {
  if (!eventually([&] { return async_error(rank.comm) != ncclSuccess || time_is_up(); }))
    throw Failure("no fault came");
  EXPECT_EQ(async_error(rank.comm), code);
  EXPECT_TRUE(mentions(ncclGetLastError(rank.comm), phrases));
  device().wait(rank.stream);
  const Array<float> spare = rank.array<float>({1});
  EXPECT_EQ(ncclAllReduce(spare.data, spare.data, 1, ncclFloat32, ncclSum, rank.comm, rank.stream), code);
}

/// An all-reduce of ones, with guard elements on both sides of its output.
class Sum {
 public:
  Sum(Rank& rank, std::size_t count)
      : rank_(rank),
        count_(count),
        input_(rank.array(std::vector<int>(count, 1))),
        guarded_(rank.array(std::vector<int>(count + 2 * kGuards, kGuard))) {}

  /// The host backend reports a fault here as well as later.
  ncclResult_t enqueue() const {
    return ncclAllReduce(input_.data, guarded_.data + kGuards, count_, ncclInt32, ncclSum, rank_.comm, rank_.stream);
  }

  void expect_all(int value) const {
    std::vector<int> expected(guarded_.count, kGuard);
    std::fill_n(expected.begin() + kGuards, count_, value);
    EXPECT_TRUE(rank_.read(guarded_) == expected) << "rank " << rank_.index << " wanted " << count_ << " x " << value;
  }
  void expect_right() const { expect_all(rank_.size()); }
  void expect_poisoned() const { expect_all(-1); }

 private:
  static constexpr std::size_t kGuards = 64;
  static constexpr int kGuard = 0x5a5a5a5a;

  Rank& rank_;
  std::size_t count_;
  Array<int> input_;
  Array<int> guarded_;
};

inline void sum_rightly(Rank& rank) {
  const Sum sum(rank, 256);
  NCCL_OK(sum.enqueue());
  sum.expect_right();
}

/// Collective.
inline std::vector<int> gather_pids(Rank& rank) {
  const Array<int> pids = rank.array(std::vector<int>(rank.size(), getpid()));
  NCCL_OK(ncclAllGather(pids.data + rank.index, pids.data, 1, ncclInt32, rank.comm, rank.stream));
  return rank.read(pids);
}

/// How messages name a rank of this machine.
inline std::string named(int rank, int pid = getpid()) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return join("rank ", rank, " (", host.data(), ", pid ", pid, ")");
}

/// Runs the ranks as processes, and returns what they wrote to stderr. Each of them runs the test again, and must not
/// capture its own.
inline std::string printed_by_processes(const Layout& layout, const Variables& variables, const Body& body) {
  std::optional<CapturedStderr> printed;
  if (!options().child) printed.emplace();
  run_as_processes(layout, variables, body);
  return printed->text();
}

inline void abort_comm(Rank& rank) { NCCL_OK(ncclCommAbort(std::exchange(rank.comm, nullptr))); }

}  // namespace tutti::test
