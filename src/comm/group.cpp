#include "comm/group.hpp"

#include <algorithm>

#include "base/per_thread.hpp"
#include "base/thread.hpp"
#include "comm/footprint.hpp"

namespace tutti {
namespace {

using Job = std::function<void()>;

/// Runs every job to its end, the first on this thread, and then throws the first error.
void run_together(const std::vector<Job>& jobs) {
  Fault first_error;
  const auto attempt = [&](const Job& job) {
    try {
      job();
    } catch (...) {
      first_error.raise(current_error());
    }
  };
  std::vector<std::thread> threads;
  attempt([&] {
    for (std::size_t i = 1; i < jobs.size(); ++i)
      threads.push_back(start_thread("tutti-group", [&, i] { attempt(jobs[i]); }));
    if (!jobs.empty()) jobs[0]();
  });
  for (std::thread& thread : threads) thread.join();
  first_error.check();
}

void run_in_background(const std::shared_ptr<Communicator>& owner, Job job) {
  owner->begin_background();
  const auto finish = [owner] {
    const Error error = current_error();
    if (!owner->aborted().raised()) log::warn("{}", error.what());
    owner->end_background(&error);
  };
  try {
    start_thread("tutti-errand", [owner, finish, job = std::move(job)] {
      try {
        job();
        owner->end_background(nullptr);
      } catch (...) {
        finish();
      }
    }).detach();
  } catch (...) {
    finish();
    throw;
  }
}

/// One communicator's errands keep their order.
ncclResult_t run_errands(std::vector<Errand> errands) {
  ncclResult_t result = ncclSuccess;
  std::vector<Job> jobs;
  for (auto first = errands.begin(); first != errands.end();) {
    const std::shared_ptr<Communicator> owner = first->owner;
    const auto last =
        std::stable_partition(first, errands.end(), [&](const Errand& errand) { return errand.owner == owner; });
    Job job = [own = std::vector(first, last)] {
      for (const Errand& errand : own) errand.run();
    };
    if (owner->config().blocking || !std::all_of(first, last, std::mem_fn(&Errand::may_be_deferred))) {
      jobs.push_back(std::move(job));
    } else {
      run_in_background(owner, std::move(job));
      result = ncclInProgress;
    }
    first = last;
  }
  run_together(jobs);
  return result;
}

}  // namespace

Group& Group::current() { return per_thread<Group>(); }

void Group::note(const Error& error) {
  if (depth_ > 0 && !contents_.error) contents_.error = error;
}

void Group::check_blocking(const Communicator& communicator) {
  const bool blocking = communicator.config().blocking;
  if (contents_.blocking.value_or(blocking) != blocking)
    fail(ncclInvalidArgument, "comm: a group cannot hold both blocking and non-blocking communicators");
  contents_.blocking = blocking;
}

Submission& Group::submission_for(const Communicator& communicator, const std::shared_ptr<Engine>& engine) {
  if (depth_ == 0) {
    single_.clear();
    return single_;
  }
  check_blocking(communicator);
  std::vector<Share>& shares = contents_.shares;
  auto share = std::ranges::find(shares, engine, &Share::engine);
  if (share == shares.end())
    share = shares.insert(share, {engine, communicator.device()->info().backend == Backend::Host});
  return share->submission;
}

ncclResult_t Group::add(Errand errand) {
  if (depth_ == 0) return run_errands({std::move(errand)});
  if (errand.may_be_deferred) check_blocking(*errand.owner);
  contents_.errands.push_back(std::move(errand));
  return ncclSuccess;
}

std::optional<Group::Contents> Group::leave() {
  if (depth_ == 0) fail(ncclInvalidUsage, "there is no group to end: ncclGroupStart was not called on this thread");
  if (--depth_ > 0) return {};
  Contents contents = std::exchange(contents_, {});
  if (contents.error) throw Error(*contents.error);
  return contents;
}

/// Communicators that share a stream would run one after another, but their peers may have named them in another order,
/// or be calling them one by one. So each gets a fork of the stream, unless they work on the same memory or the GPU has
/// no room for them all.
void Group::untangle(std::vector<Share>& shares) {
  const auto on_same_gpu = [](const Share& a, const Share& b) {
    return !a.runs_on_host && !b.runs_on_host && a.engine->device().info().uuid == b.engine->device().info().uuid;
  };
  const auto share_a_stream = [&](const Share& a, const Share& b) {
    const auto &ours = a.submission.streams, &theirs = b.submission.streams;
    return on_same_gpu(a, b) && std::ranges::find_first_of(ours, theirs) != ours.end();
  };
  std::vector<Share*> followers;
  for (auto share = shares.begin(); share != shares.end(); ++share)
    if (std::any_of(shares.begin(), share, [&](const Share& earlier) { return share_a_stream(earlier, *share); }))
      followers.push_back(&*share);
  if (followers.empty()) return;

  Footprint footprint;
  for (const Share& share : shares) {
    const Submission& calls = share.submission;
    const Clique seat{share.engine->control().rank(), share.engine->control().size()};
    if (!calls.one_sided.empty() || footprint.conflicts(calls.collectives, seat) ||
        footprint.conflicts(calls.transfers, seat))
      return;
    footprint.add(calls.collectives, seat);
    footprint.add(calls.transfers, seat);
  }

  const auto has_room = [&](const Share* follower) {
    std::map<std::uint64_t, int> blocks;  // By communicator, since this thread may drive several of its ranks.
    for (const Share& share : shares) {
      if (!on_same_gpu(share, *follower)) continue;
      if (!share.engine->may_use_more_streams()) return false;
      blocks[share.engine->control().hash()] = share.engine->most_blocks_on_gpu();
    }
    int room = follower->engine->device().info().multiprocessors * kBlocksPerMultiprocessor;
    for (const auto& [hash, count] : blocks) room -= count;
    return room >= 0;
  };
  if (!std::ranges::all_of(followers, has_room)) return;
  for (Share* share : followers) {
    std::vector<cudaStream_t>& streams = share->submission.streams;
    share->to_join = std::exchange(streams, {share->engine->launcher()->fork(streams)});
  }
}

/// CUDA makes a launch wait once about a thousand are pending, and those may be waiting for a rank that this same
/// thread has yet to launch for. This leaves each share with no more collectives than fit.
void Group::submit_excess_in_turns(std::vector<Share>& shares) {
  constexpr std::ptrdiff_t kCallsPerTurn = 64;  // A call can take several launches.
  const auto is_long = [](const Share& share) {
    return !share.runs_on_host && std::ssize(share.submission.collectives) > kCallsPerTurn;
  };
  while (std::ranges::any_of(shares, is_long)) {
    for (Share& share : shares) {
      std::vector<Work>& calls = share.submission.collectives;
      if (share.runs_on_host || calls.empty()) continue;
      const auto last = calls.begin() + std::min(std::ssize(calls), kCallsPerTurn);
      share.engine->submit({.collectives = {calls.begin(), last}, .streams = share.submission.streams});
      calls.erase(calls.begin(), last);
    }
  }
}

void Group::submit(std::vector<Share>& shares) {
  if (shares.size() > 1) {
    untangle(shares);
    submit_excess_in_turns(shares);
  }
  // A launch on a GPU returns at once. On the host it returns with the result, so each needs a thread.
  std::vector<Job> jobs;
  for (const Share& share : shares) {
    if (share.runs_on_host)
      jobs.emplace_back([&share] { share.engine->submit(share.submission); });
    else
      share.engine->submit(share.submission);
  }
  if (!jobs.empty()) run_together(jobs);
}

ncclResult_t Group::end() {
  std::optional<Contents> contents = leave();
  if (!contents) return ncclSuccess;
  const auto join_forks = [&] {
    for (const Share& share : contents->shares)
      if (!share.to_join.empty()) share.engine->launcher()->join(share.to_join);
  };
  try {
    submit(contents->shares);
  } catch (...) {
    join_forks();
    throw;
  }
  join_forks();
  contents->shares.clear();
  return contents->errands.empty() ? ncclSuccess : run_errands(std::move(contents->errands));
}

double Group::simulate_end() {
  const std::optional<Contents> contents = leave();
  double longest = 0;
  for (const Share& share : contents ? std::span<const Share>(contents->shares) : std::span<const Share>()) {
    double collectives = 0, transfers = 0;
    for (const Work& work : share.submission.collectives) collectives += share.engine->estimate(work).microseconds;
    for (const Work& work : share.submission.transfers)
      transfers = std::max(transfers, share.engine->estimate(work).microseconds);
    longest = std::max(longest, collectives + transfers);
  }
  return longest;
}

}  // namespace tutti
