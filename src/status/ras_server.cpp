#include "status/ras_server.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/log.hpp"
#include "base/thread.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostClients = 32;
constexpr auto kLongestConversation = 60s;
constexpr auto kPauseAfterFailure = 100ms;

}  // namespace

Address ras_address(const Settings& settings) {
  return resolve_address("NCCL_RAS_ADDR", settings.ras_address.empty() ? "127.0.0.1:28028" : settings.ras_address, {});
}

RasServer::RasServer(const Address& address, std::function<JobStatus()> collect)
    : collect_(std::move(collect)),
      listener_(listen_on(address, PortUse::Shared).socket),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  if (!stop_) fail_errno("cannot start the status service");
  thread_ = start_thread("tutti-status", [this] { run(); });
}

RasServer::~RasServer() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void RasServer::run() {
  while (wait()) {
    try {
      accept();
      for (Client& client : clients_) read(client);
      answer_requests();
      clients_.remove_if([](Client& client) { return !write(client); });
    } catch (...) {
      log::warn("the status service dropped its clients: {}", current_error().what());
      clients_.clear();
      std::this_thread::sleep_for(kPauseAfterFailure);
    }
  }
}

bool RasServer::wait() {
  std::array<pollfd, 2 + kMostClients> watched{{{stop_.get(), POLLIN}, {listener_.get(), POLLIN}}};
  nfds_t count = 2;
  for (const Client& client : clients_)
    watched.at(count++) = {client.socket.get(), static_cast<short>(client.unsent.empty() ? POLLIN : POLLOUT)};
  poll(watched.data(), count, clients_.empty() ? -1 : 1000);
  return watched[0].revents == 0;
}

void RasServer::accept() {
  Descriptor socket = accept_from(listener_);
  if (!socket) return;
  if (clients_.size() == kMostClients) clients_.pop_front();
  clients_.push_back({std::move(socket), Clock::now() + kLongestConversation});
}

void RasServer::read(Client& client) {
  if (client.is_finished) return;
  std::array<char, 2 * RasConversation::kMostBytes> bytes;
  const Moved moved = receive_some(client.socket, bytes.data(), bytes.size());
  client.unsent += client.conversation.feed({bytes.data(), moved.bytes});
  client.is_finished = moved.ended || client.conversation.is_refused();
}

void RasServer::answer_requests() {
  std::optional<JobStatus> job;
  for (Client& client : clients_) {
    const std::optional<RasConversation::StatusRequest>& request = client.conversation.request();
    if (!request || client.is_finished) continue;
    if (!job) job = collect_();
    client.unsent += request->in_json ? json_report(*job) : text_report(*job, request->is_verbose);
    client.is_finished = true;
  }
}

bool RasServer::write(Client& client) {
  const Moved moved = send_some(client.socket, client.unsent.data(), client.unsent.size());
  client.unsent.erase(0, moved.bytes);
  return !moved.ended && !(client.is_finished && client.unsent.empty()) && Clock::now() < client.deadline;
}

}  // namespace tutti
