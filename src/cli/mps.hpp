// NVIDIA's Multi-Process Service, without which processes that share a GPU take turns on it.
#pragma once
#include <sys/types.h>

#include <map>
#include <string>

#include "base/descriptor.hpp"

namespace tutti::cli {

inline constexpr const char* kMpsControl = "nvidia-cuda-mps-control";

/// A daemon that only our own job can find, from construction to destruction. A child of ours, the supervisor, starts
/// and stops it, so that its processes have a parent that can wait for them, and are stopped even if we are killed.
class PrivateMps {
 public:
  /// It keeps its sockets and logs in `folder`.
  explicit PrivateMps(const std::string& folder);
  PrivateMps(const PrivateMps&) = delete;
  PrivateMps& operator=(const PrivateMps&) = delete;
  /// Returns once the daemon and its server are gone.
  ~PrivateMps();

  /// What a client needs in its environment.
  const std::map<std::string, std::string>& variables() const { return variables_; }

 private:
  std::map<std::string, std::string> variables_;
  Descriptor socket_;  // To the supervisor.
  pid_t supervisor_;
};

/// Whether CUDA_MPS_PIPE_DIRECTORY leads to a daemon that someone else has started.
bool mps_is_running();

}  // namespace tutti::cli
