// Starting programs.
#pragma once
#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"

namespace tutti::cli {

struct Command {
  std::vector<std::string> words;
  std::map<std::string, std::string> variables;  ///< On top of ours.
  int input = 0;
  int output = 1;
  bool own_session = false;  ///< So that it can be signalled together with whatever it starts.
};

/// The child has no signal blocked, and is killed if we are. If it cannot start, the Failure has a shell's status.
pid_t start(const Command& command);

/// Forks, so this process must have one thread. The child exits with what `body` returns, and is killed if we are.
pid_t start_copy(const std::function<int()>& body);

/// The child's end as waitpid gives it, or nothing if it had to be killed at the deadline.
std::optional<int> wait_until(pid_t child, Clock::time_point deadline);

/// As a shell gives it: 128 plus the signal for a process that one ended.
int exit_status(int wait_status);

/// Runs a helper to its end with `input` as its stdin, and returns its stdout. Throws if it fails.
std::string output_of(Command command, const std::string& input = "");

/// Where the PATH leads for `name`.
std::optional<std::string> find_program(const std::string& name);

/// A file with no name, which `path()` opens for as long as this lives.
class MemoryFile {
 public:
  explicit MemoryFile(const std::string& contents = "");
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  int descriptor() const { return descriptor_; }
  std::string path() const;

 private:
  int descriptor_;
};

}  // namespace tutti::cli
