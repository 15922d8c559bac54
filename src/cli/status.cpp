// `tutti status`: a client of the RAS service.
#include <poll.h>
#include <unistd.h>

#include <thread>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "status/ras_server.hpp"

namespace tutti::cli {
namespace {

using namespace std::chrono_literals;

constexpr int kMostConnections = 200;
constexpr int kMillisecondsPerConnection = 4;
constexpr double kReportSeconds = 10;
constexpr auto kWatchInterval = 2s;

/// Reads one line, or else until the connection ends. Empty if it ends first, or is silent for too long.
std::optional<std::string> receive(const Descriptor& socket, bool one_line) {
  const Fault none;
  std::string received;
  for (std::array<char, 65536> bytes{}; wait_for(socket, POLLIN, kReportSeconds, none);) {
    const Moved moved = receive_some(socket, bytes.data(), bytes.size());
    received.append(bytes.data(), moved.bytes);
    if (one_line && received.ends_with('\n')) return received;
    if (moved.ended) return one_line || moved.error != 0 || received.empty() ? std::nullopt : std::optional(received);
  }
  return std::nullopt;
}

void send(const Descriptor& socket, std::string_view line) { send_some(socket, line.data(), line.size()); }

/// The job's processes share the port, and any of them may be stopped. So this connects until one answers.
Descriptor reach_job(const Address& address) {
  const Fault none;
  std::vector<Descriptor> sockets;
  std::vector<pollfd> watched;
  for (int tries = 0; tries < kMostConnections; ++tries) {
    try {
      sockets.push_back(connect_to(address, kReportSeconds, none));
    } catch (const Error& error) {
      fail(ncclRemoteError,
           "no job is running here: {}. Check that NCCL_RAS_ADDR is the job's, and that it has no NCCL_RAS_ENABLE=0",
           error.what());
    }
    send(sockets.back(), "CLIENT PROTOCOL 2\n");
    watched.push_back({sockets.back().get(), POLLIN});
    poll(watched.data(), watched.size(), kMillisecondsPerConnection);
    for (std::size_t i = 0; i < watched.size(); ++i) {
      if (watched[i].revents == 0) continue;
      const std::optional<std::string> greeting = receive(sockets[i], true);
      if (greeting && !greeting->starts_with("SERVER PROTOCOL "))
        fail(ncclRemoteError, "{} belongs to another program. Give the job a free port with NCCL_RAS_ADDR",
             describe(address));
      if (greeting) return std::move(sockets[i]);
      watched[i].fd = -1;
    }
  }
  fail(ncclRemoteError, "no process answers at {}. All of the job's on this host may be stopped; ask on another",
       describe(address));
}

std::string ask(const Address& address, const StatusOptions& options) {
  const Descriptor socket = reach_job(address);
  send(socket, options.as_json ? "SET FORMAT json\n" : "SET FORMAT text\n");
  std::optional<std::string> report = receive(socket, true);
  if (report == "OK\n") {
    send(socket, options.is_verbose ? "VERBOSE STATUS\n" : "STATUS\n");
    if ((report = receive(socket, false))) return *report;
  }
  fail(ncclRemoteError, "the job at {} sent no report. It may have just ended", describe(address));
}

}  // namespace

int status(const StatusOptions& options) {
  const Address address =
      options.address.empty() ? ras_address(Settings::load()) : resolve_address("--address", options.address, {});
  const bool redraws = options.watches && !options.as_json && isatty(STDOUT_FILENO) != 0;
  for (;; std::this_thread::sleep_for(kWatchInterval)) {
    print((redraws ? "\033[H\033[J" : "") + ask(address, options));
    if (!options.watches) return 0;
  }
}

}  // namespace tutti::cli
