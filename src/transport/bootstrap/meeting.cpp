#include "transport/bootstrap/meeting.hpp"

#include <algorithm>

namespace tutti {
namespace {

using namespace std::chrono_literals;

/// How long a failed meeting stays for callers that it cannot count: a duplicate, or a rank whose relay has left.
constexpr auto kLastOrders = 2s;

std::string_view name_of(Backend backend) { return backend == Backend::Cuda ? "cuda" : "host"; }

Error left_early(const Member& member) {
  return {ncclRemoteError, text("{} exited or gave up while waiting for the other ranks to arrive", describe(member))};
}

}  // namespace

void Meeting::on_application(LineId line, const Application& application, Clock::time_point now) {
  if (over_) return;
  if (!application.failure && application.version == TUTTI_VERSION && !failure_)
    deadline_ = first_ ? std::min(deadline_, now + application.patience) : now + application.patience;
  ++applications_;
  seen_.insert(application.member.rank);
  largest_size_ = std::max(largest_size_, application.size);

  if (const std::optional<Error> objection = objection_to(application)) call_off(*objection, now);
  if (!failure_) return seat(line, application);
  send_(line, refusal(*failure_));
  shorten_stay(now);
}

void Meeting::on_orphan(LineId line, const Member& relay, Clock::time_point now) {
  call_off(left_early(relay), now);
  if (failure_) send_(line, refusal(*failure_));
}

void Meeting::on_end(LineId line, Clock::time_point now) {
  if (const auto found = waiting_.find(line); found != waiting_.end())
    call_off(left_early(members_[found->second]), now);
}

void Meeting::on_time(Clock::time_point now) {
  if (over_ || now < deadline_) return;
  if (failure_ || !first_) {
    over_ = true;
    return;
  }
  std::vector<int> missing;
  for (int rank = 0; rank < first_->size; ++rank)
    if (!has_seen(rank)) missing.push_back(rank);
  call_off({ncclRemoteError,
            text("{} of {} did not arrive within TUTTI_INIT_SECONDS. Check that every rank was started and was given "
                 "the same unique id, or raise the limit",
                 describe_ranks(missing), first_->size)},
           now);
}

void Meeting::call_off(const Error& error, Clock::time_point now) {
  if (failure_ || over_) return;
  failure_ = error;
  announce(refusal(error));
  deadline_ = std::max(deadline_, now + kLastOrders);
}

std::optional<Error> Meeting::objection_to(const Application& application) const {
  const Member& member = application.member;
  if (application.version != TUTTI_VERSION)
    return Error(ncclInvalidUsage, text("{} runs Tutti {} but the process that made the unique id runs {}. All ranks "
                                        "must run the same version",
                                        describe(member), quote(application.version), quote(TUTTI_VERSION)));
  if (application.failure) return blame(member, *application.failure);
  if (member.rank < 0 || member.rank >= application.size || application.size > kMaxRanks)
    return Error(ncclInvalidArgument, text("{} is not one of {} ranks", describe(member), application.size));
  if (!first_) return std::nullopt;
  if (application.size != first_->size)
    return Error(ncclInvalidUsage,
                 text("{} asked for {} ranks but {} asked for {}. All ranks must pass the same nranks",
                      describe(member), application.size, describe(first_->member), first_->size));
  if (const auto place = places_.find(member.rank); place != places_.end())
    return Error(ncclInvalidUsage, text("{} arrived, and then again from ({}). Each rank must be used exactly once",
                                        describe(members_[place->second]), describe(member.identity)));
  if (application.backend != first_->backend)
    return Error(
        ncclInvalidUsage,
        text("{} uses the {} backend but {} uses {}. Check that both see a GPU, or set TUTTI_BACKEND", describe(member),
             name_of(application.backend), describe(first_->member), name_of(first_->backend)));
  return std::nullopt;
}

void Meeting::seat(LineId line, const Application& application) {
  if (!first_) first_ = application;
  const std::size_t place = members_.size();
  places_[application.member.rank] = place;
  members_.push_back(application.member);
  const bool complete = std::ssize(members_) == application.size;
  if (place < kFanOut || complete)
    waiting_[line] = place;
  else
    send_(line, {MessageKind::Redirect, encode(members_[place / kFanOut - 1])});
  if (!complete) return;

  Roster roster{Secret::random().words[0]};
  for (const auto& [rank, index] : places_) roster.members.push_back(members_[index]);
  announce({MessageKind::Answer, encode(roster)});
  over_ = true;
}

void Meeting::announce(const Message& verdict) {
  for (const auto& [line, place] : waiting_) send_(line, verdict);
  waiting_.clear();
}

void Meeting::shorten_stay(Clock::time_point now) {
  if (std::cmp_less(applications_, largest_size_)) return;
  deadline_ = now + kLastOrders;
  over_ = std::ssize(seen_) >= largest_size_ && members_.size() <= kFanOut;
}

}  // namespace tutti
