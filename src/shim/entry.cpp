// Errors, and the entry points that only report.
#include "shim/entry.hpp"

#include <array>
#include <mutex>

#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/per_thread.hpp"
#include "comm/group.hpp"
#include "comm/handles.hpp"

namespace tutti {
namespace {

/// One for the process, as in NCCL: clients ask from a watchdog thread, often with no communicator.
class LastError {
 public:
  void set(std::string message) {
    const std::lock_guard lock(mutex_);
    message_ = std::move(message);
  }

  std::string get() {
    const std::lock_guard lock(mutex_);
    return message_;
  }

 private:
  std::mutex mutex_;
  std::string message_;
};

/// The calling thread's own last error wins, since ranks may be threads of one process.
std::string& thread_error() { return per_thread<std::string, LastError>(); }

/// An error may come before any init has read NCCL_DEBUG.
void configure_log_once() {
  static std::atomic<bool> tried = false;
  if (tried.exchange(true) || log::enabled(LogLevel::Version)) return;
  try {
    log::configure(Settings::load());
  } catch (const Error&) {
    return;  // Init reports bad settings.
  }
}

void remember(const std::string& message) {
  thread_error() = message;
  immortal<LastError>().set(message);
}

}  // namespace

ncclResult_t report_current_error(const char* entry) noexcept {
  try {
    const Error error = current_error();
    const std::string message = text("{}: {}", entry, error.what());
    configure_log_once();
    log::warn("{}", message);
    remember(message);
    Group::current().note(error);
    return error.code();
  } catch (...) {
    return ncclSystemError;  // Out of memory even for the message.
  }
}

}  // namespace tutti

using namespace tutti;

ncclResult_t ncclGetVersion(int* version) {
  return guarded([&] { required(version, "version") = Settings::load_nccl_version(); });
}

const char* ncclGetErrorString(ncclResult_t result) {
  static constexpr std::array kMeanings{
      "no error",
      "a CUDA call failed (ncclGetLastError has the cause)",
      "a system call failed (ncclGetLastError has the cause)",
      "internal error in Tutti (ncclGetLastError has the cause)",
      "invalid argument (ncclGetLastError names it)",
      "invalid usage (ncclGetLastError has the cause)",
      "a remote rank has gone or the network has failed (ncclGetLastError names the rank)",
      "operation in progress",
      "timeout",
  };
  return static_cast<std::size_t>(result) < kMeanings.size() ? kMeanings[result] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t comm) {
  try {
    auto& answer = per_thread<std::string, struct Answer>();
    answer = thread_error().empty() ? immortal<LastError>().get() : thread_error();
    if (const auto communicator = try_look_up(comm);
        communicator && communicator->state() != ncclSuccess && communicator->fault().raised())
      answer = communicator->fault().error().what();
    return answer.c_str();
  } catch (...) {
    return "out of host memory";
  }
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  return guarded([&] {
    const auto communicator = look_up(comm);
    communicator->note_error_poll();
    const ncclResult_t state = required(asyncError, "asyncError") = communicator->state();
    if (state != ncclSuccess && state != ncclInProgress) remember(communicator->fault().error().what());
  });
}
