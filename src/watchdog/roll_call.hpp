// Puts one question to many ranks, and waits a limited time for those that can answer.
#pragma once
#include <span>
#include <vector>

#include "base/clock.hpp"
#include "transport/bootstrap/control.hpp"

namespace tutti {

struct RollCallEntry {
  Control* control;
  int rank;
  std::optional<Bytes> answer;
  bool has_exited = false;  ///< With neither, it is stopped or cut off.
};

/// Asks over the overlay, and then directly whoever has not answered.
void call_roll(std::span<RollCallEntry> entries, Topic topic, const Bytes& request, Clock::duration limit);

/// The ranks that have exited, have aborted or destroyed the communicator, or give no answer within `limit`.
std::vector<int> find_failed_ranks(Control& control, Clock::duration limit);

}  // namespace tutti
