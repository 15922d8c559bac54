#include "base/log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <set>

#include "base/descriptor.hpp"
#include "base/immortal.hpp"
#include "base/settings.hpp"

namespace tutti::log {
namespace {

std::atomic<LogLevel> threshold = LogLevel::None;

struct State {
  std::mutex mutex;
  std::string file_pattern;
  std::set<std::string, std::less<>> alerted;
};

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

/// A reader that has gone away must not kill the client with SIGPIPE, whose handling is the client's own.
void write_line(int descriptor, std::string_view line) {
  sigset_t pipe_signal;
  sigset_t previous;
  sigemptyset(&pipe_signal);
  sigaddset(&pipe_signal, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_signal, &previous);
  ssize_t written = 0;
  do written = ::write(descriptor, line.data(), line.size());
  while (written < 0 && errno == EINTR);
  if (const timespec no_wait{}; written < 0 && errno == EPIPE) sigtimedwait(&pipe_signal, nullptr, &no_wait);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

std::string file_path() {
  auto& state = immortal<State>();
  const std::lock_guard lock(state.mutex);
  return expand_path(state.file_pattern);
}

/// Opened for each line, which is rare, so that no descriptor stays behind and a forked child gets its own %p.
Descriptor open_file() {
  const std::string path = file_path();
  return Descriptor(path.empty() ? -1 : open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
}

}  // namespace

std::string expand_path(std::string_view pattern) {
  std::string path;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const std::string_view pair = pattern.substr(at, 2);
    if (pair == "%h")
      path += host_name();
    else if (pair == "%p")
      path += std::to_string(getpid());
    else
      path += pattern[at];
    if (pair == "%h" || pair == "%p" || pair == "%%") ++at;
  }
  return path;
}

void configure(const Settings& settings) {
  threshold.store(settings.debug, std::memory_order_relaxed);
  {
    auto& state = immortal<State>();
    const std::lock_guard lock(state.mutex);
    state.file_pattern = settings.debug_file;
  }
  if (settings.debug != LogLevel::None && !settings.debug_file.empty() && !open_file())
    alert_once(text("NCCL_DEBUG_FILE={} cannot be written, so the log goes to stderr", quote(settings.debug_file)));
}

bool enabled(LogLevel level) { return level <= threshold.load(std::memory_order_relaxed); }

void write(LogLevel level, std::string_view message) {
  static constexpr std::array kNames{"NONE", "VERSION", "WARN", "INFO", "TRACE"};
  if (!enabled(level)) return;
  const Descriptor file = open_file();
  write_line(file ? file.get() : STDERR_FILENO,
             text("tutti: {}:{} {} {}\n", host_name(), getpid(), kNames.at(static_cast<std::size_t>(level)), message));
}

void alert(std::string_view message) {
  const std::string line = text("tutti: {}\n", message);
  write_line(STDERR_FILENO, line);
  if (const Descriptor file = open_file()) write_line(file.get(), line);
}

void alert_once(std::string_view message) {
  {
    auto& state = immortal<State>();
    const std::lock_guard lock(state.mutex);
    if (!state.alerted.emplace(message).second) return;
  }
  alert(message);
}

}  // namespace tutti::log
