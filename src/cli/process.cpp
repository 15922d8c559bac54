#include "cli/process.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <sstream>
#include <thread>

#include "base/error.hpp"
#include "base/text_file.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace tutti::cli {
namespace {

constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;
constexpr std::size_t kMaxOutputBytes = 64 << 20;

/// In the child. Returns only if it fails.
void become(const Command& command, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) return;
  if (command.own_session) setsid();
  dup2(command.input, STDIN_FILENO);
  dup2(command.output, STDOUT_FILENO);
  for (const auto& [name, value] : command.variables) setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> words;
  for (const std::string& word : command.words) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execvp(words[0], words.data());
}

}  // namespace

pid_t start(const Command& command) {
  std::array<int, 2> report{};  // A successful exec closes it, and a failed one writes errno to it.
  if (pipe2(report.data(), O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child == 0) {
    become(command, parent);
    const int number = errno;
    _exit(write(report[1], &number, sizeof number) < 0 ? kFailed : kCannotExecute);
  }
  int number = errno;
  close(report[1]);
  const bool failed = child < 0 || read(report[0], &number, sizeof number) > 0;
  close(report[0]);
  if (!failed) return child;
  if (child > 0) waitpid(child, nullptr, 0);
  throw Failure(number == ENOENT ? kNotFound : kCannotExecute,
                text("cannot run {}: {}", quote(command.words[0]), std::strerror(number)));
}

pid_t start_copy(const std::function<int()>& body) {
  std::signal(SIGCHLD, SIG_DFL);  // If our parent ignored it, the child would vanish with its status.
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) fail_errno("cannot start a process");
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    if (getppid() == parent) _exit(body());
  } catch (const std::exception& error) {
    complain(error.what());
  }
  _exit(kFailed);
}

std::optional<int> wait_until(pid_t child, Clock::time_point deadline) {
  for (int status = 0; Clock::now() < deadline; std::this_thread::sleep_for(std::chrono::milliseconds(10)))
    if (waitpid(child, &status, WNOHANG) == child) return status;
  kill(child, SIGKILL);  // It is not waited for: one that is stuck in a driver may never end.
  return {};
}

int exit_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string output_of(Command command, const std::string& input) {
  const MemoryFile given(input), taken;
  command.input = given.descriptor();
  command.output = taken.descriptor();
  int status = 0;
  waitpid(start(command), &status, 0);
  if (status != 0) fail(ncclSystemError, "{} failed with status {}", quote(command.words[0]), exit_status(status));
  return read_file(taken.path(), kMaxOutputBytes).value_or("");
}

std::optional<std::string> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return access(name.c_str(), X_OK) == 0 ? std::optional(name) : std::nullopt;
  const char* const path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/usr/bin:/bin");
  for (std::string folder; std::getline(folders, folder, ':');)
    if (auto found = find_program(text("{}/{}", folder.empty() ? "." : folder, name))) return found;
  return {};
}

MemoryFile::MemoryFile(const std::string& contents) : descriptor_(memfd_create("tutti", MFD_CLOEXEC)) {
  if (descriptor_ < 0 || pwrite(descriptor_, contents.data(), contents.size(), 0) != std::ssize(contents))
    fail_errno("cannot make a file in memory");
}

MemoryFile::~MemoryFile() { close(descriptor_); }

std::string MemoryFile::path() const { return text("/proc/self/fd/{}", descriptor_); }

}  // namespace tutti::cli
