#include "cli/mps.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/process.hpp"

namespace tutti::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::seconds kLongestExit = 10s;

void await_descendants() {
  const auto deadline = Clock::now() + kLongestExit;
  for (pid_t ended = 0; (ended = waitpid(-1, nullptr, WNOHANG)) >= 0;) {
    if (ended > 0) continue;
    if (Clock::now() > deadline)
      fail(ncclSystemError, "it is still running {} s after it was told to quit", kLongestExit.count());
    std::this_thread::sleep_for(5ms);
  }
}

/// The supervisor's life. It sends a byte once MPS is up, and stops MPS when the other end of `socket` closes.
int supervise(const std::map<std::string, std::string>& variables, int socket) {
  setsid();                          // What kills the launcher's process group must leave us to clean up.
  prctl(PR_SET_CHILD_SUBREAPER, 1);  // The daemon leaves its parent, and its server may outlive it.
  const char* task = "start";
  try {
    output_of({.words = {kMpsControl, "-d"}, .variables = variables, .own_session = true});
    char byte = 0;
    send(socket, &byte, 1, MSG_NOSIGNAL);
    recv(socket, &byte, 1, 0);
    task = "stop";
    output_of({.words = {kMpsControl}, .variables = variables, .own_session = true}, "quit\n");
    await_descendants();
    return 0;
  } catch (const std::exception& error) {
    complain(text("cannot {} MPS: {}", task, error.what()));
    return kFailed;
  }
}

}  // namespace

PrivateMps::PrivateMps(const std::string& folder)
    : variables_{{"CUDA_MPS_PIPE_DIRECTORY", folder}, {"CUDA_MPS_LOG_DIRECTORY", folder}} {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_errno("cannot start MPS");
  socket_ = Descriptor(ends[0]);  // No child keeps a Descriptor.
  supervisor_ = fork();
  if (supervisor_ < 0) fail_errno("cannot start MPS");
  if (supervisor_ == 0) _exit(supervise(variables_, ends[1]));
  close(ends[1]);
  if (char byte = 0; recv(socket_.get(), &byte, 1, 0) == 1) return;
  waitpid(supervisor_, nullptr, 0);
  fail(ncclSystemError, "--share-gpu needs MPS, so nothing was run");
}

PrivateMps::~PrivateMps() {
  socket_ = Descriptor();
  waitpid(supervisor_, nullptr, 0);
}

bool mps_is_running() {
  const char* const folder = std::getenv("CUDA_MPS_PIPE_DIRECTORY");
  return folder != nullptr && access(text("{}/control", folder).c_str(), F_OK) == 0;
}

}  // namespace tutti::cli
