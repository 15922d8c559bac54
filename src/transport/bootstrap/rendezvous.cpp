#include "transport/bootstrap/rendezvous.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <list>

#include "base/thread.hpp"
#include "transport/bootstrap/meeting.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr auto kSweepInterval = 250ms;

class Server;

/// The servers that take new meetings. Its mutex guards their state too.
struct Registry {
  /// Never destroyed. A forked child starts afresh, since it has none of the threads.
  static Registry& instance() {
    static std::atomic<Registry*> current = nullptr;
    Registry* known = current.load();
    if (known != nullptr && known->pid == getpid()) return *known;
    auto fresh = std::make_unique<Registry>(known);
    return current.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
  }

  explicit Registry(Registry* inherited) : of_parent(inherited) {}

  Registry* const of_parent;  // Kept reachable, for leak checkers.
  const pid_t pid = getpid();
  std::mutex mutex;
  std::list<std::shared_ptr<Server>> servers;
};

class Server final : public Switchboard::Client {
 public:
  Server(Registry& registry, const Address& wanted, const Settings& settings)
      : registry_(registry), wanted_(wanted), board_(*this, settings.heartbeat_seconds) {
    Listener listener = listen_on(wanted);
    address_ = listener.address;
    board_.listen(std::move(listener.socket), false);
    board_.set_alarm(Clock::now() + kSweepInterval);
  }

  void run() { board_.run(); }
  bool listens_on(const Address& wanted) const { return wanted == wanted_ && network_namespace() == namespace_; }

  /// With the registry locked. Returns the address to call.
  Address open(const Secret& secret, const Settings& settings) {
    if (const Meeting* earlier = find(secret); earlier != nullptr && !earlier->has_failed())
      fail(ncclInvalidUsage, "another communicator is still being set up at NCCL_COMM_ID={}. Set them up one at a time",
           describe(address_));
    const auto send = [this](LineId line, const Message& message) { board_.send(line, message); };
    meetings_.insert_or_assign(secret.words, Meeting(send, Clock::now() + from_seconds(settings.init_seconds)));
    return address_;
  }

  /// With the registry locked. The server's own thread retires it, if nothing else is open.
  void close(const Secret& secret) {
    if (meetings_.erase(secret.words) > 0) board_.set_alarm(Clock::now());
  }

  /// With the registry locked.
  void call_off(const Secret& secret, const Error& error) {
    if (Meeting* meeting = find(secret)) meeting->call_off(error, Clock::now());
  }

 private:
  bool admit(LineId line, const Greeting& greeting) override {
    const std::lock_guard lock(registry_.mutex);
    if (find(greeting.secret) == nullptr) return false;
    callers_[line] = greeting.secret;
    return true;
  }

  void on_message(LineId line, Message message) override {
    const std::lock_guard lock(registry_.mutex);
    const Secret secret = callers_.at(line);
    Meeting* const meeting = find(secret);
    Reader::require(meeting != nullptr);
    if (message.kind == MessageKind::Orphaned) {
      meeting->on_orphan(line, decode_member(message.body), Clock::now());
    } else {
      Reader::require(message.kind == MessageKind::Apply);
      apply(*meeting, line, decode_application(message.body));
    }
    if (meeting->is_over()) meetings_.erase(secret.words);
    retire_if_idle();
  }

  void on_end(LineId line, int /*error*/) override {
    const std::lock_guard lock(registry_.mutex);
    if (Meeting* meeting = find(callers_.at(line))) meeting->on_end(line, Clock::now());
    callers_.erase(line);
    retire_if_idle();
  }

  void on_alarm() override {
    const std::lock_guard lock(registry_.mutex);
    board_.set_alarm(Clock::now() + kSweepInterval);
    const std::optional<Error> starvation = board_.starvation();
    for (auto& [secret, meeting] : meetings_) {
      if (starvation) meeting.call_off(host_failure(*starvation), Clock::now());
      meeting.on_time(Clock::now());
    }
    std::erase_if(meetings_, [](const auto& entry) { return entry.second.is_over(); });
    retire_if_idle();
  }

  void apply(Meeting& meeting, LineId line, const Application& application) {
    // With NCCL_COMM_ID, a rank that has heard of the failure is early for the next communicator. It will call again.
    Reader::require(wanted_.port == 0 || !meeting.has_failed() || !meeting.has_seen(application.member.rank));
    try {
      meeting.on_application(line, application, Clock::now());
    } catch (...) {
      meeting.call_off(host_failure(current_error()), Clock::now());
    }
  }

  static Error host_failure(const Error& error) {
    return {error.code(), text("the process that made the unique id failed: {}", error.what())};
  }

  Meeting* find(const Secret& secret) {
    const auto found = meetings_.find(secret.words);
    return found == meetings_.end() ? nullptr : &found->second;
  }

  void retire_if_idle() {
    if (!meetings_.empty()) return;
    registry_.servers.remove_if([this](const auto& server) { return server.get() == this; });
    board_.stop_listening();
    if (std::ranges::all_of(callers_, [this](const auto& caller) { return board_.is_flushed(caller.first); }))
      board_.stop();
  }

  Registry& registry_;
  const Address wanted_;
  const std::uint64_t namespace_ = network_namespace();
  Address address_;
  Switchboard board_;
  std::map<decltype(Secret::words), Meeting> meetings_;
  std::map<LineId, Secret> callers_;
};

Address open_meeting(const Address& wanted, const Secret& secret, const Settings& settings) {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  for (const auto& server : registry.servers)
    if (server->listens_on(wanted)) return server->open(secret, settings);
  const auto server = std::make_shared<Server>(registry, wanted, settings);
  start_thread("tutti-meet", [server] { server->run(); }).detach();
  registry.servers.push_back(server);
  return server->open(secret, settings);
}

/// Calls visit(server, secret) for each server that may hold the meeting of `id`.
template <class Visit>
void for_hosts_of(const ncclUniqueId& id, Visit visit) noexcept {
  try {
    const Invitation invitation = decode_id(id);
    if (invitation.from_setting) return;  // All such ids are the same one.
    Registry& registry = Registry::instance();
    const std::lock_guard lock(registry.mutex);
    for (const auto& server : registry.servers) visit(*server, invitation.secret);
  } catch (...) {
    log::info("there is no rendezvous to close: {}", current_error().what());
  }
}

}  // namespace

ncclUniqueId open_child_rendezvous(const Settings& settings) {
  Invitation invitation{.secret = Secret::random(), .maker = describe(local_identity(settings))};
  invitation.address = open_meeting(choose_interface(settings).address, invitation.secret, settings);
  return encode_id(invitation);
}

ncclUniqueId open_rendezvous(const Settings& settings) {
  if (settings.comm_id.empty()) return open_child_rendezvous(settings);
  return encode_id({.address = resolve_comm_id(settings), .from_setting = true});
}

void close_rendezvous(const ncclUniqueId& id) noexcept {
  for_hosts_of(id, [](Server& server, const Secret& secret) { server.close(secret); });
}

void call_off_rendezvous(const ncclUniqueId& id, const Error& error) noexcept {
  for_hosts_of(id, [&](Server& server, const Secret& secret) { server.call_off(secret, error); });
}

void host_rendezvous(const Invitation& invitation, const Settings& settings) {
  try {
    open_meeting(invitation.address, invitation.secret, settings);
  } catch (const Error& error) {
    fail(error.code(), "rank 0 cannot serve NCCL_COMM_ID: {}", error.what());
  }
}

}  // namespace tutti
