#pragma once
#include "base/clock.hpp"
#include "transport/net/plugin/net_plugin.hpp"

namespace tutti {

/// Tests the oldest request of one of a plugin's connections, and decides whether an error is that request's.
///
/// Connections may share a completion queue, as in aws-ofi-nccl, where a test returns any error that it finds there.
/// A peer that leaves would then break the links to all others. So an error counts only if it keeps coming. Other
/// plugins report theirs once, so it also counts if a request that should complete then never does.
class RequestTester {
 public:
  /// The bytes moved, once it is complete. A request that `may_idle` waits for a message that need never come.
  std::optional<std::size_t> test(NetPlugin& plugin, void* request, bool may_idle) {
    if (suspicion_ && Clock::now() < suspicion_->next_try) return {};
    std::optional<std::size_t> moved;
    try {
      moved = plugin.test(request);
    } catch (const PluginFailure& failure) {
      if (!suspicion_) suspicion_ = {failure, Clock::now()};
      if (++suspicion_->in_a_row == kErrorsOfProof) throw;
      suspicion_->next_try = Clock::now() + kPause;
      return {};
    }
    if (moved || may_idle) suspicion_.reset();
    if (!suspicion_) return moved;
    if (Clock::now() > suspicion_->since + kLongestDoubt) throw PluginFailure(suspicion_->failure);
    suspicion_->in_a_row = 0;
    return {};
  }

 private:
  static constexpr int kErrorsOfProof = 100;
  static constexpr std::chrono::milliseconds kPause{2};
  static constexpr std::chrono::seconds kLongestDoubt{30};

  struct Suspicion {
    PluginFailure failure;
    Clock::time_point since;
    Clock::time_point next_try;
    int in_a_row;
  };
  std::optional<Suspicion> suspicion_;
};

}  // namespace tutti
