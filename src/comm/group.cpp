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
    start_thread("tutti-async", [owner, finish, job = std::move(job)] {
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

/// One communicator's tasks keep their order.
ncclResult_t run_host_tasks(std::vector<HostTask> host_tasks) {
  ncclResult_t result = ncclSuccess;
  std::vector<Job> jobs;
  for (auto first = host_tasks.begin(); first != host_tasks.end();) {
    const std::shared_ptr<Communicator> owner = first->owner;
    const auto last =
        std::stable_partition(first, host_tasks.end(), [&](const HostTask& task) { return task.owner == owner; });
    Job job = [own = std::vector(first, last)] {
      for (const HostTask& task : own) task.run();
    };
    if (owner->config().blocking || !std::all_of(first, last, std::mem_fn(&HostTask::may_be_deferred))) {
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
  std::vector<Part>& parts = contents_.parts;
  auto part = std::ranges::find(parts, engine, &Part::engine);
  if (part == parts.end()) part = parts.insert(part, {engine, communicator.device()->info().backend == Backend::Host});
  return part->submission;
}

ncclResult_t Group::add(HostTask task) {
  if (depth_ == 0) return run_host_tasks({std::move(task)});
  if (task.may_be_deferred) check_blocking(*task.owner);
  contents_.host_tasks.push_back(std::move(task));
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
void Group::fork_shared_streams(std::vector<Part>& parts) {
  const auto on_same_gpu = [](const Part& a, const Part& b) {
    return !a.runs_on_host && !b.runs_on_host && a.engine->device().info().uuid == b.engine->device().info().uuid;
  };
  const auto share_a_stream = [&](const Part& a, const Part& b) {
    const auto &ours = a.submission.streams, &theirs = b.submission.streams;
    return on_same_gpu(a, b) && std::ranges::find_first_of(ours, theirs) != ours.end();
  };
  std::vector<Part*> followers;
  for (auto part = parts.begin(); part != parts.end(); ++part)
    if (std::any_of(parts.begin(), part, [&](const Part& earlier) { return share_a_stream(earlier, *part); }))
      followers.push_back(&*part);
  if (followers.empty()) return;

  Footprint footprint;
  for (const Part& part : parts) {
    const Submission& calls = part.submission;
    const Clique clique{part.engine->control().rank(), part.engine->control().size()};
    if (!calls.one_sided.empty() || footprint.conflicts(calls.collectives, clique) ||
        footprint.conflicts(calls.transfers, clique))
      return;
    footprint.add(calls.collectives, clique);
    footprint.add(calls.transfers, clique);
  }

  const auto has_room = [&](const Part* follower) {
    std::map<std::uint64_t, int> blocks;  // By communicator, since this thread may drive several of its ranks.
    for (const Part& part : parts) {
      if (!on_same_gpu(part, *follower)) continue;
      if (!part.engine->may_use_more_streams()) return false;
      blocks[part.engine->control().hash()] = part.engine->most_blocks_on_gpu();
    }
    int room = follower->engine->device().info().multiprocessors * kBlocksPerMultiprocessor;
    for (const auto& [hash, count] : blocks) room -= count;
    return room >= 0;
  };
  if (!std::ranges::all_of(followers, has_room)) return;
  for (Part* part : followers) {
    std::vector<cudaStream_t>& streams = part->submission.streams;
    part->to_join = std::exchange(streams, {part->engine->launcher()->fork(streams)});
  }
}

/// CUDA makes a launch wait once about a thousand are pending, and those may be waiting for a rank that this same
/// thread has yet to launch for. This leaves each part with no more collectives than fit.
void Group::submit_excess_in_turns(std::vector<Part>& parts) {
  // A call can take several launches, and by the copy engines hundreds.
  const auto calls_per_turn = [](const Part& part) -> std::ptrdiff_t {
    return part.engine->has_copy_engines() ? 1 : 64;
  };
  const auto is_long = [&](const Part& part) {
    return !part.runs_on_host && std::ssize(part.submission.collectives) > calls_per_turn(part);
  };
  while (std::ranges::any_of(parts, is_long)) {
    for (Part& part : parts) {
      std::vector<Work>& calls = part.submission.collectives;
      if (part.runs_on_host || calls.empty()) continue;
      const auto last = calls.begin() + std::min(std::ssize(calls), calls_per_turn(part));
      part.engine->submit({.collectives = {calls.begin(), last}, .streams = part.submission.streams});
      calls.erase(calls.begin(), last);
    }
  }
}

void Group::submit(std::vector<Part>& parts) {
  if (parts.size() > 1) {
    for (Part& part : parts) part.submission.is_whole_group = false;
    fork_shared_streams(parts);
    submit_excess_in_turns(parts);
  }
  // A launch on a GPU returns at once. On the host it returns with the result, so each needs a thread.
  std::vector<Job> jobs;
  for (const Part& part : parts) {
    if (part.runs_on_host)
      jobs.emplace_back([&part] { part.engine->submit(part.submission); });
    else
      part.engine->submit(part.submission);
  }
  if (!jobs.empty()) run_together(jobs);
}

ncclResult_t Group::end() {
  std::optional<Contents> contents = leave();
  if (!contents) return ncclSuccess;
  const auto join_forks = [&] {
    for (const Part& part : contents->parts)
      if (!part.to_join.empty()) part.engine->launcher()->join(part.to_join);
  };
  try {
    submit(contents->parts);
  } catch (...) {
    join_forks();
    throw;
  }
  join_forks();
  contents->parts.clear();
  return contents->host_tasks.empty() ? ncclSuccess : run_host_tasks(std::move(contents->host_tasks));
}

double Group::simulate_end() {
  const std::optional<Contents> contents = leave();
  double longest = 0;
  for (const Part& part : contents ? std::span<const Part>(contents->parts) : std::span<const Part>()) {
    double collectives = 0, transfers = 0;
    for (const Work& work : part.submission.collectives) collectives += part.engine->plan(work).microseconds;
    for (const Work& work : part.submission.transfers)
      transfers = std::max(transfers, part.engine->plan(work).microseconds);
    longest = std::max(longest, collectives + transfers);
  }
  return longest;
}

}  // namespace tutti
