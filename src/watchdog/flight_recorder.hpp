// A rank's recent calls, copied from the log that its kernels write.
#pragma once
#include <array>
#include <map>
#include <string>

#include "base/clock.hpp"
#include "watchdog/history.hpp"

namespace tutti {

struct NumberedCall {
  std::uint64_t number = 0;  ///< Within its sequence, from zero.
  Signature signature;
};

/// "call #5, AllReduce(1024 x float32, sum)". Users count from one.
std::string describe(const NumberedCall& call);

using CallCounts = std::array<std::uint64_t, static_cast<std::size_t>(Kind::OneSided)>;  ///< By Kind.

class FlightRecorder {
 public:
  /// Beyond one for each sequence. That is 1 MiB, or up to 3 MiB if calls hardly ever recur.
  static constexpr std::size_t kMaxRuns = std::size_t{1} << 17;

  explicit FlightRecorder(const LogEntry* log) : reader_(log) {}

  /// Takes in what kernels have logged since the last time.
  void read_log();
  /// Forgets calls that peers have had seconds to check.
  void prune(Clock::time_point now);

  std::uint64_t calls_read() const { return calls_read_; }
  const CallCounts& counts() const { return counts_; }
  const std::optional<NumberedCall>& last_call() const { return last_call_; }
  const History& collectives() const { return collectives_; }
  const History& sends_to(int peer) const { return find(sends_, peer); }
  const History& receives_from(int peer) const { return find(receives_, peer); }
  const std::map<int, History>& receives() const { return receives_; }

 private:
  const History& find(const std::map<int, History>& histories, int peer) const;
  History& history_of(const Signature& call);
  template <class Change>
  void change_all(Change change);

  LogReader reader_;
  History collectives_;
  std::map<int, History> sends_;
  std::map<int, History> receives_;
  const History nothing_{};
  std::size_t runs_ = 0;
  std::uint64_t calls_read_ = 0;
  CallCounts counts_{};
  std::optional<NumberedCall> last_call_;
  Clock::time_point next_prune_;
};

}  // namespace tutti
