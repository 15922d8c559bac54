// ncclGroupStart and ncclGroupEnd. A call outside any group is a group of its own.
#pragma once
#include <functional>

#include "comm/communicator.hpp"

namespace tutti {

/// Something that waits for other ranks on the host, such as an init. A group runs those of different communicators
/// at the same time, since one thread may be driving several ranks.
struct HostTask {
  std::shared_ptr<Communicator> owner;
  std::function<void()> run;
  bool may_be_deferred = true;  ///< To the background, if the owner is non-blocking.
};

/// Each thread has its own.
class Group {
 public:
  static Group& current();

  void start() { ++depth_; }
  /// Returns ncclInProgress if host tasks go on in the background.
  ncclResult_t end();
  /// Ends the group without running it, and returns the microseconds that it should take.
  double simulate_end();

  /// `call` is a Work or a OneSided.
  template <class AnyCall>
  void add(const Communicator& communicator, const std::shared_ptr<Engine>& engine, const AnyCall& call,
           cudaStream_t stream) {
    submission_for(communicator, engine).add(call, stream);
    if (depth_ == 0) engine->submit(single_);
  }
  ncclResult_t add(HostTask task);

  /// The outermost end() throws the first error that a call inside the group had, and runs nothing.
  void note(const Error& error);

 private:
  /// The group's calls on one communicator.
  struct Part {
    std::shared_ptr<Engine> engine;
    bool runs_on_host;
    Submission submission;
    std::vector<cudaStream_t> to_join;  ///< The user's streams, while the submission has a fork of them instead.
  };
  struct Contents {
    std::vector<Part> parts;
    std::vector<HostTask> host_tasks;
    std::optional<Error> error;
    std::optional<bool> blocking;
  };

  /// Leaves one level. At the outermost, returns what the group held.
  std::optional<Contents> leave();
  Submission& submission_for(const Communicator& communicator, const std::shared_ptr<Engine>& engine);
  static void submit(std::vector<Part>& parts);
  static void fork_shared_streams(std::vector<Part>& parts);
  static void submit_excess_in_turns(std::vector<Part>& parts);
  void check_blocking(const Communicator& communicator);

  int depth_ = 0;
  Contents contents_;
  Submission single_;  // Kept for its capacity, so that a lone call allocates nothing.
};

}  // namespace tutti
