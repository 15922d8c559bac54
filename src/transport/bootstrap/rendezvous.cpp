#include "transport/bootstrap/rendezvous.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <list>

#include "base/thread.hpp"
#include "transport/bootstrap/bootstrap_root.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr auto kSweepInterval = 250ms;

class Server;

/// The servers that take new roots. Its mutex guards their state too.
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

class Server final : public EventLoop::Client {
 public:
  Server(Registry& registry, const Address& wanted, const Settings& settings)
      : registry_(registry), wanted_(wanted), loop_(*this, settings.heartbeat_seconds) {
    Listener listener = listen_on(wanted);
    address_ = listener.address;
    loop_.listen(std::move(listener.socket), false);
    loop_.set_timer(Clock::now() + kSweepInterval);
  }

  void run() { loop_.run(); }
  bool listens_on(const Address& wanted) const { return wanted == wanted_ && network_namespace() == namespace_; }

  /// With the registry locked. Returns the address to connect to.
  Address open(const Secret& secret, const Settings& settings) {
    if (const BootstrapRoot* earlier = find(secret); earlier != nullptr && !earlier->has_failed())
      fail(ncclInvalidUsage, "another communicator is still being set up at NCCL_COMM_ID={}. Set them up one at a time",
           describe(address_));
    const auto send = [this](ConnectionId connection, const Message& message) { loop_.send(connection, message); };
    roots_.insert_or_assign(secret.words, BootstrapRoot(send, Clock::now() + from_seconds(settings.init_seconds)));
    return address_;
  }

  /// With the registry locked. The server's own thread retires it, if nothing else is open.
  void close(const Secret& secret) {
    if (roots_.erase(secret.words) > 0) loop_.set_timer(Clock::now());
  }

  /// With the registry locked.
  void cancel(const Secret& secret, const Error& error) {
    if (BootstrapRoot* root = find(secret)) root->cancel(error, Clock::now());
  }

 private:
  bool authenticate(ConnectionId connection, const ControlHello& hello) override {
    const std::lock_guard lock(registry_.mutex);
    if (find(hello.secret) == nullptr) return false;
    secret_of_[connection] = hello.secret;
    return true;
  }

  void on_message(ConnectionId connection, Message message) override {
    const std::lock_guard lock(registry_.mutex);
    const Secret secret = secret_of_.at(connection);
    BootstrapRoot* const root = find(secret);
    Reader::require(root != nullptr);
    if (message.kind == MessageKind::RelayLost) {
      root->on_relay_lost(connection, decode_member(message.body), Clock::now());
    } else {
      Reader::require(message.kind == MessageKind::Join);
      join(*root, connection, decode_join_request(message.body));
    }
    if (root->is_over()) roots_.erase(secret.words);
    retire_if_idle();
  }

  void on_end(ConnectionId connection, int /*error*/) override {
    const std::lock_guard lock(registry_.mutex);
    if (BootstrapRoot* root = find(secret_of_.at(connection))) root->on_end(connection, Clock::now());
    secret_of_.erase(connection);
    retire_if_idle();
  }

  void on_timer() override {
    const std::lock_guard lock(registry_.mutex);
    loop_.set_timer(Clock::now() + kSweepInterval);
    const std::optional<Error> accept_failure = loop_.accept_failure();
    for (auto& [secret, root] : roots_) {
      if (accept_failure) root.cancel(host_failure(*accept_failure), Clock::now());
      root.on_time(Clock::now());
    }
    std::erase_if(roots_, [](const auto& entry) { return entry.second.is_over(); });
    retire_if_idle();
  }

  void join(BootstrapRoot& root, ConnectionId connection, const JoinRequest& request) {
    // With NCCL_COMM_ID, a rank that has heard of the failure is early for the next communicator. It will try again.
    Reader::require(wanted_.port == 0 || !root.has_failed() || !root.has_seen(request.member.rank));
    try {
      root.on_join(connection, request, Clock::now());
    } catch (...) {
      root.cancel(host_failure(current_error()), Clock::now());
    }
  }

  static Error host_failure(const Error& error) {
    return {error.code(), text("the process that made the unique id failed: {}", error.what())};
  }

  BootstrapRoot* find(const Secret& secret) {
    const auto found = roots_.find(secret.words);
    return found == roots_.end() ? nullptr : &found->second;
  }

  void retire_if_idle() {
    if (!roots_.empty()) return;
    registry_.servers.remove_if([this](const auto& server) { return server.get() == this; });
    loop_.stop_listening();
    if (std::ranges::all_of(secret_of_, [this](const auto& entry) { return loop_.is_flushed(entry.first); }))
      loop_.stop();
  }

  Registry& registry_;
  const Address wanted_;
  const std::uint64_t namespace_ = network_namespace();
  Address address_;
  EventLoop loop_;
  std::map<decltype(Secret::words), BootstrapRoot> roots_;
  std::map<ConnectionId, Secret> secret_of_;
};

Address open_root(const Address& wanted, const Secret& secret, const Settings& settings) {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  for (const auto& server : registry.servers)
    if (server->listens_on(wanted)) return server->open(secret, settings);
  const auto server = std::make_shared<Server>(registry, wanted, settings);
  start_thread("tutti-root", [server] { server->run(); }).detach();
  registry.servers.push_back(server);
  return server->open(secret, settings);
}

/// Calls visit(server, secret) for each server that may hold the root of `id`.
template <class Visit>
void for_hosts_of(const ncclUniqueId& id, Visit visit) noexcept {
  try {
    const BootstrapHandle handle = decode_id(id);
    if (handle.from_setting) return;  // All such ids are the same one.
    Registry& registry = Registry::instance();
    const std::lock_guard lock(registry.mutex);
    for (const auto& server : registry.servers) visit(*server, handle.secret);
  } catch (...) {
    log::info("there is no rendezvous to close: {}", current_error().what());
  }
}

}  // namespace

ncclUniqueId open_child_rendezvous(const Settings& settings) {
  BootstrapHandle handle{.secret = Secret::random(), .creator = describe(local_identity(settings))};
  handle.address = open_root(choose_interface(settings).address, handle.secret, settings);
  return encode_id(handle);
}

ncclUniqueId open_rendezvous(const Settings& settings) {
  if (settings.comm_id.empty()) return open_child_rendezvous(settings);
  return encode_id({.address = resolve_comm_id(settings), .from_setting = true});
}

void close_rendezvous(const ncclUniqueId& id) noexcept {
  for_hosts_of(id, [](Server& server, const Secret& secret) { server.close(secret); });
}

void cancel_rendezvous(const ncclUniqueId& id, const Error& error) noexcept {
  for_hosts_of(id, [&](Server& server, const Secret& secret) { server.cancel(secret, error); });
}

void host_rendezvous(const BootstrapHandle& handle, const Settings& settings) {
  try {
    open_root(handle.address, handle.secret, settings);
  } catch (const Error& error) {
    fail(error.code(), "rank 0 cannot serve NCCL_COMM_ID: {}", error.what());
  }
}

}  // namespace tutti
