#include "transport/bootstrap/bootstrap_root.hpp"

#include <algorithm>

namespace tutti {
namespace {

using namespace std::chrono_literals;

/// How long a failed root stays for ranks that it cannot count: a duplicate, or a rank whose relay has left.
constexpr auto kLinger = 2s;

Error left_early(const Member& member) {
  return {ncclRemoteError, text("{} exited, gave up or lost its connection while waiting for the other ranks to arrive",
                                describe(member))};
}

}  // namespace

void BootstrapRoot::on_join(ConnectionId connection, const JoinRequest& request, Clock::time_point now) {
  if (over_) return;
  if (!request.failure && request.version == TUTTI_VERSION && !failure_)
    deadline_ = first_ ? std::min(deadline_, now + request.timeout) : now + request.timeout;
  ++requests_;
  seen_.insert(request.member.rank);
  largest_size_ = std::max(largest_size_, request.size);

  if (const std::optional<Error> error = error_in(request)) cancel(*error, now);
  if (!failure_) return add_member(connection, request);
  send_(connection, refusal(*failure_));
  shorten_linger(now);
}

void BootstrapRoot::on_relay_lost(ConnectionId connection, const Member& relay, Clock::time_point now) {
  cancel(left_early(relay), now);
  if (failure_) send_(connection, refusal(*failure_));
}

void BootstrapRoot::on_end(ConnectionId connection, Clock::time_point now) {
  if (const auto found = waiting_.find(connection); found != waiting_.end())
    cancel(left_early(members_[found->second]), now);
}

void BootstrapRoot::on_time(Clock::time_point now) {
  if (over_ || now < deadline_) return;
  if (failure_ || !first_) {
    over_ = true;
    return;
  }
  std::vector<int> missing;
  for (int rank = 0; rank < first_->size; ++rank)
    if (!has_seen(rank)) missing.push_back(rank);
  cancel({ncclRemoteError,
          text("{} of {} did not arrive within TUTTI_INIT_SECONDS. Check that every rank was started and was given "
               "the same unique id, or raise the limit",
               describe_ranks(missing), first_->size)},
         now);
}

void BootstrapRoot::cancel(const Error& error, Clock::time_point now) {
  if (failure_ || over_) return;
  failure_ = error;
  broadcast(refusal(error));
  deadline_ = std::max(deadline_, now + kLinger);
}

std::optional<Error> BootstrapRoot::error_in(const JoinRequest& request) const {
  const Member& member = request.member;
  if (request.version != TUTTI_VERSION)
    return Error(ncclInvalidUsage, text("{} runs Tutti {} but the process that made the unique id runs {}. All ranks "
                                        "must run the same version",
                                        describe(member), quote(request.version), quote(TUTTI_VERSION)));
  if (request.failure) return blame(member, *request.failure);
  if (member.rank < 0 || member.rank >= request.size || request.size > kMaxRanks)
    return Error(ncclInvalidArgument, text("{} is not one of {} ranks", describe(member), request.size));
  if (!first_) return std::nullopt;
  if (request.size != first_->size)
    return Error(ncclInvalidUsage,
                 text("{} asked for {} ranks but {} asked for {}. All ranks must pass the same nranks",
                      describe(member), request.size, describe(first_->member), first_->size));
  if (const auto position = index_of_rank_.find(member.rank); position != index_of_rank_.end())
    return Error(ncclInvalidUsage, text("{} arrived, and then again from ({}). Each rank must be used exactly once",
                                        describe(members_[position->second]), describe(member.identity)));
  if (request.backend != first_->backend)
    return Error(ncclInvalidUsage,
                 text("{} uses the {} backend but {} uses {}. Check that both see a GPU, or set TUTTI_BACKEND",
                      describe(member), name_of(request.backend), describe(first_->member), name_of(first_->backend)));
  return std::nullopt;
}

void BootstrapRoot::add_member(ConnectionId connection, const JoinRequest& request) {
  if (!first_) first_ = request;
  const std::size_t position = members_.size();
  index_of_rank_[request.member.rank] = position;
  members_.push_back(request.member);
  const bool complete = std::ssize(members_) == request.size;
  if (position < kFanOut || complete)
    waiting_[connection] = position;
  else
    send_(connection, {MessageKind::Redirect, encode(members_[position / kFanOut - 1])});
  if (!complete) return;

  PeerTable peers{Secret::random().words[0]};
  for (const auto& [rank, index] : index_of_rank_) peers.members.push_back(members_[index]);
  broadcast({MessageKind::Answer, encode(peers)});
  over_ = true;
}

void BootstrapRoot::broadcast(const Message& result) {
  for (const auto& [connection, position] : waiting_) send_(connection, result);
  waiting_.clear();
}

void BootstrapRoot::shorten_linger(Clock::time_point now) {
  if (std::cmp_less(requests_, largest_size_)) return;
  deadline_ = now + kLinger;
  over_ = std::ssize(seen_) >= largest_size_ && members_.size() <= kFanOut;
}

}  // namespace tutti
