#include "comm/planned_submission.hpp"

namespace tutti {

PlannedCall plan_call(const Planner& planner, const Windows& windows, const Work& work) {
  const std::optional<InWindows> placed =
      is_collective(work.call.signature.kind) ? windows.place(work.call) : std::nullopt;
  if (!placed) return {work, planner.plan(work, Buffers::Plain)};
  const Buffers buffers = placed->in_pool ? Buffers::InPool : Buffers::InWindows;
  return {work, planner.plan(work, buffers, placed->in_multicast), placed->placement};
}

PlannedSubmission::PlannedSubmission(Planner& planner, const Windows& windows, const Submission& submission,
                                     std::vector<OneSidedArguments> one_sided)
    : planner_(planner), submission_(submission), one_sided_(std::move(one_sided)) {
  collectives_.reserve(submission.collectives.size());
  transfers_.reserve(submission.transfers.size());
  for (const Work& work : submission.collectives) collectives_.push_back(plan_call(planner, windows, work));
  for (const Work& work : submission.transfers) transfers_.push_back(plan_call(planner, windows, work));
  if (submission.group_has_only_transfers()) planner.offer_to_engines(transfers_);
  for (std::size_t i = 0; i < one_sided_.size(); ++i) {
    const OneSidedArguments& arguments = one_sided_[i];
    const Work work{{.signature = {arguments.bytes, submission.one_sided[i].peer, Kind::OneSided}}};
    const Plan plan = planner.plan(work, arguments.port.remote != nullptr ? Buffers::InWindows : Buffers::Plain);
    (arguments.signals ? signals_ : waits_).push_back({work, plan, {}, &arguments});
  }
}

void PlannedSubmission::prepare() const {
  for (const auto* calls : {&signals_, &collectives_, &transfers_, &waits_}) planner_.prepare(*calls);
}

void PlannedSubmission::enqueue(Clique all, bool may_use_more_streams, Launcher& launcher) const {
  planner_.enqueue(signals_, launcher);
  for (const Work& work : submission_.collectives)
    if (work.on_launch != nullptr) launcher.mark(work.on_launch);
  if (collectives_.empty() || transfers_.empty() || all.ranks == 1 ||
      submission_.transfers_depend_on_collectives(all)) {
    planner_.enqueue(collectives_, launcher);
    planner_.enqueue(transfers_, launcher);
  } else {
    planner_.enqueue_side_by_side(collectives_, transfers_, may_use_more_streams, launcher);
  }
  planner_.enqueue(waits_, launcher);
}

}  // namespace tutti
