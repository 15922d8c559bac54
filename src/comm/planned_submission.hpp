#pragma once
#include "comm/submission.hpp"
#include "plan/planner.hpp"

namespace tutti {

PlannedCall plan_call(const Planner& planner, const Windows& windows, const Work& work);

/// A submission with a plan for each call.
class PlannedSubmission {
 public:
  /// `one_sided` has the arguments of the submission's one-sided calls.
  PlannedSubmission(Planner& planner, const Windows& windows, const Submission& submission,
                    std::vector<OneSidedArguments> one_sided);

  const Submission& calls() const { return submission_; }
  std::span<const PlannedCall> collectives() const { return collectives_; }
  std::span<const PlannedCall> transfers() const { return transfers_; }

  /// Does whatever can fail or wait for a peer.
  void prepare() const;
  /// Puts and signals go first, since they wait for no peer's call. Then come the collectives, in order, with all sends
  /// and receives beside them; and then the waits. `all` is the communicator.
  void enqueue(Clique all, bool may_use_more_streams, Launcher& launcher) const;

 private:
  Planner& planner_;
  const Submission& submission_;
  std::vector<OneSidedArguments> one_sided_;
  std::vector<PlannedCall> signals_, collectives_, transfers_, waits_;
};

}  // namespace tutti
