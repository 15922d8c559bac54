// Breaks this process's own TCP connections, in the ways that networks do.
#pragma once
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <random>
#include <thread>
#include <utility>
#include <vector>

namespace tutti::test {

enum class Cut {
  Close,     ///< Both ends see it end.
  Reset,     ///< The same, and what was queued is lost.
  Blackhole  ///< One end hears nothing more, as behind a firewall that has forgotten the connection.
};

/// One end of an established connection. It keeps the socket, so that a reused descriptor cannot be cut by mistake.
class TcpEnd {
 public:
  // Bare system calls: this races with the owner's close() by design, and ThreadSanitizer would say so. Since it does
  // not see the descriptor close, it must not see it used either.
  explicit TcpEnd(int number) : socket_(static_cast<int>(syscall(SYS_fcntl, number, F_DUPFD_CLOEXEC, 0))) {}
  TcpEnd(TcpEnd&& other) noexcept : socket_(std::exchange(other.socket_, -1)) {}
  ~TcpEnd() {
    if (socket_ >= 0) syscall(SYS_close, socket_);
  }

  bool is_established() const { return info().tcpi_state == kEstablished; }
  std::uint64_t bytes_received() const { return info().tcpi_bytes_received; }

  void cut(Cut how) const {
    const sockaddr nowhere{.sa_family = AF_UNSPEC};
    sock_filter drop_all = BPF_STMT(BPF_RET | BPF_K, 0);
    const sock_fprog filter{1, &drop_all};
    if (how == Cut::Blackhole)
      syscall(SYS_setsockopt, socket_, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter);
    else if (how == Cut::Close || syscall(SYS_connect, socket_, &nowhere, sizeof nowhere) != 0)
      syscall(SYS_shutdown, socket_, SHUT_RDWR);
  }

 private:
  static constexpr int kEstablished = 1;

  tcp_info info() const {
    tcp_info found{};
    socklen_t size = sizeof found;
    syscall(SYS_getsockopt, socket_, IPPROTO_TCP, TCP_INFO, &found, &size);
    return found;
  }

  int socket_;
};

inline std::vector<TcpEnd> tcp_ends() {
  std::vector<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    if (std::error_code closed; entry.is_socket(closed)) numbers.push_back(std::stoi(entry.path().filename()));
  std::vector<TcpEnd> ends;
  for (const int number : numbers)
    if (TcpEnd end(number); end.is_established()) ends.push_back(std::move(end));
  return ends;
}

/// Closes or resets `count` connections, chosen at random, at random moments.
class Cutter {
 public:
  Cutter(int count, std::uint64_t seed, std::chrono::microseconds longest_pause = std::chrono::milliseconds(10))
      : thread_([=, this](const std::stop_token& token) {
          std::mt19937_64 random(seed);
          for (int cuts = 0; cuts < count && !token.stop_requested();) {
            std::this_thread::sleep_for(std::chrono::microseconds(random() % longest_pause.count()));
            const std::vector<TcpEnd> ends = tcp_ends();
            if (ends.empty()) continue;
            ends[random() % ends.size()].cut(random() % 2 == 0 ? Cut::Close : Cut::Reset);
            ++cuts;
          }
          is_done_ = true;
        }) {}

  bool is_done() const { return is_done_; }

 private:
  std::atomic<bool> is_done_ = false;
  std::jthread thread_;
};

}  // namespace tutti::test
