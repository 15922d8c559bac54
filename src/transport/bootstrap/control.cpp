#include "transport/bootstrap/control.hpp"

#include <sys/resource.h>

#include "base/thread.hpp"
#include "transport/bootstrap/gather_tree.hpp"
#include "transport/bootstrap/join.hpp"
#include "transport/bootstrap/overlay.hpp"
#include "transport/bootstrap/rendezvous.hpp"
#include "transport/bootstrap/rpc_server.hpp"

namespace tutti {
namespace {

constexpr std::size_t kMaxCachedRpcs = 128;

/// A rank's sockets, and the thread that serves them.
class Endpoint final : public Sessions::Client {
 public:
  Endpoint(Member self, int size, const Address& address, const Settings& settings)
      : self_(std::move(self)),
        size_(size),
        sessions_(*this, settings.heartbeat_seconds),
        loop_(sessions_.loop()),
        rpc_client_(sessions_, self_),
        rpc_server_(sessions_),
        tree_(sessions_, rpc_client_, self_.rank, size),
        overlay_(loop_, rpc_client_, rpc_server_, self_.rank, size) {
    Listener listener = listen_on(address);
    self_.contact = {listener.address, Secret::random().words[0], Secret::random()};
    loop_.listen(std::move(listener.socket), false);
    loop_.listen(listen_locally(self_.contact.local_name), true);
    thread_ = start_thread("tutti-control", [this] { loop_.run(); });
  }
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() override {
    loop_.stop();
    thread_.join();
  }

  const Member& self() const { return self_; }
  RpcClient& rpc_client() { return rpc_client_; }
  RpcServer& rpc_server() { return rpc_server_; }
  GatherTree& tree() { return tree_; }
  Overlay& overlay() { return overlay_; }

 private:
  bool authenticate(const ControlHello& hello) override {
    return hello.secret == self_.contact.secret && hello.from >= 0 && hello.from < size_;
  }

  void on_message(ConnectionId connection, int from, Message message) override {
    if (rpc_client_.on_message(connection, message)) return;
    switch (message.kind) {
      case MessageKind::Request:
        return rpc_server_.on_request(connection, from, message.body);
      case MessageKind::LookUp:
        return rpc_server_.on_look_up(connection, std::move(message.body));
      case MessageKind::Attach:
        return tree_.on_attach(connection, from);
      case MessageKind::Routed:
        return overlay_.on_message(message.body);
      default:
        return tree_.on_message(connection, message);
    }
  }

  void on_end(ConnectionId connection, int error) override {
    rpc_client_.on_end(connection, error);
    rpc_server_.on_end(connection);
    tree_.on_end(connection, error);
    overlay_.on_end(connection);
  }

  void on_timer() override { rpc_server_.on_timer(); }

  Member self_;
  const int size_;
  Sessions sessions_;
  EventLoop& loop_;
  RpcClient rpc_client_;
  RpcServer rpc_server_;
  GatherTree tree_;
  Overlay overlay_;
  std::thread thread_;
};

void check_args(const Control::JoinArgs& args) {
  if (args.error != nullptr) throw Error(*args.error);
  if (args.size < 1 || args.size > kMaxRanks)
    fail(ncclInvalidArgument, "nranks is {} but must be from 1 to {}", args.size, kMaxRanks);
  if (args.rank < 0 || args.rank >= args.size)
    fail(ncclInvalidArgument, "rank is {} but must be from 0 to {}", args.rank, args.size - 1);
  if (args.info.size() > kMaxInfoBytes)
    fail(ncclInternalError, "peer info of {} bytes is over the limit of {}", args.info.size(), kMaxInfoBytes);
}

/// NCCL does the same, and programs with many communicators rely on it: the usual soft limit is only 1,024.
void allow_all_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

/// Unless told otherwise, use the interface that leads to the rendezvous, since every rank can reach that network.
Address listening_address(const BootstrapHandle& handle, const Settings& settings) {
  const bool told = !settings.socket_ifname.empty() || settings.socket_family;
  return told ? choose_interface(settings).address : local_address_towards(handle.address);
}

}  // namespace

class Control::State {
 public:
  State(const JoinArgs& args, const Settings& settings, const Fault& fault) : rank_(args.rank) {
    if (args.size == 1) {
      check_args(args);
      peers_ = {Secret::random().words[0], {{.identity = local_identity(settings), .info = args.info}}};
    } else {
      join(args, settings, fault);
    }
  }

  int rank() const { return rank_; }
  const PeerTable& peers() const { return peers_; }
  /// Null when the rank is alone.
  Endpoint* endpoint() { return endpoint_.get(); }

  Endpoint& endpoint_to_ask() {
    if (!endpoint_) fail(ncclInternalError, "a rank that is alone has nobody to ask");
    return *endpoint_;
  }

  std::unique_ptr<RpcClient::Rpc> open_rpc(int peer) {
    return endpoint_to_ask().rpc_client().open(peers_.members.at(peer));
  }

  std::unique_ptr<RpcClient::Rpc> cached_rpc(int peer) {
    std::unique_lock lock(mutex_);
    const auto cached = cached_rpcs_.extract(peer);
    lock.unlock();
    return cached && !cached.mapped()->disconnect_reason() ? std::move(cached.mapped()) : open_rpc(peer);
  }

  void cache(int peer, std::unique_ptr<RpcClient::Rpc> rpc) {
    const std::lock_guard lock(mutex_);
    if (cached_rpcs_.size() < kMaxCachedRpcs) cached_rpcs_.emplace(peer, std::move(rpc));
  }

  Message await_reply(RpcClient::Rpc& rpc, int peer, const Fault& fault,
                      const std::function<void()>& meanwhile = {}) const {
    std::optional<Message> reply;
    while (!(reply = rpc.await(fault, Clock::now() + std::chrono::milliseconds(kFaultPollMilliseconds))) &&
           !rpc.disconnect_reason())
      if (meanwhile) meanwhile();
    if (!reply) throw Error(ncclRemoteError, tutti::describe(peers_.members[peer], rpc.disconnect_reason().value()));
    return std::move(*reply);
  }

 private:
  void join(const JoinArgs& args, const Settings& settings, const Fault& fault) {
    const BootstrapHandle handle = decode_id(args.id);
    const JoinRequest request = prepare(args, handle, settings);
    Message result;
    try {
      result = await_join_result(endpoint_->rpc_client(), handle, request, fault);
    } catch (...) {
      if (!fault.raised()) endpoint_->rpc_server().publish(kJoinResultKey, refusal(current_error()));
      throw;
    }
    endpoint_->rpc_server().publish(kJoinResultKey, result);
    peers_ = decode_peer_table(body_of_answer(std::move(result)));
    Reader::require(std::ssize(peers_.members) == args.size);

    endpoint_->overlay().open(peers_);
    endpoint_->tree().connect(peers_, fault);
    endpoint_->tree().all_gather({}, fault);  // Now nobody is still waiting for the result at this rank.
    endpoint_->rpc_server().withdraw(kJoinResultKey);
  }

  /// Opens the endpoint. If that fails, the other ranks are told why.
  JoinRequest prepare(const JoinArgs& args, const BootstrapHandle& handle, const Settings& settings) {
    JoinRequest request{.size = args.size,
                        .member = {.rank = args.rank},
                        .backend = args.backend,
                        .timeout = from_seconds(settings.init_seconds)};
    allow_all_descriptors();
    if (handle.from_setting && args.rank == 0) host_rendezvous(handle, settings);
    try {
      request.member.identity = local_identity(settings);
      check_args(args);
      request.member.info = args.info;
      endpoint_ = std::make_unique<Endpoint>(request.member, args.size, listening_address(handle, settings), settings);
      request.member = endpoint_->self();
      return request;
    } catch (...) {
      request.failure = current_error();
      report_failure(handle, request);
      throw;
    }
  }

  const int rank_;
  PeerTable peers_;
  std::unique_ptr<Endpoint> endpoint_;
  std::mutex mutex_;
  std::multimap<int, std::unique_ptr<RpcClient::Rpc>> cached_rpcs_;  // None awaits an answer.
};

Control::Control(const JoinArgs& args, const Settings& settings, const Fault& fault)
    : state_(std::make_unique<State>(args, settings, fault)) {}

Control::~Control() = default;

int Control::rank() const { return state_->rank(); }
int Control::size() const { return static_cast<int>(state_->peers().members.size()); }
const Identity& Control::identity(int rank) const { return state_->peers().members.at(rank).identity; }
const Bytes& Control::info(int rank) const { return state_->peers().members.at(rank).info; }
std::string Control::describe(int rank) const { return tutti::describe(state_->peers().members.at(rank)); }
std::uint64_t Control::hash() const { return state_->peers().hash; }

Address Control::address() const {
  Address own = state_->peers().members.at(rank()).contact.address;
  own.port = 0;
  return own;
}

std::string Control::describe(int rank, DisconnectReason reason) const {
  return tutti::describe(state_->peers().members.at(rank), reason);
}

std::vector<Bytes> Control::all_gather(const Bytes& mine, const Fault& fault) {
  Endpoint* const endpoint = state_->endpoint();
  return endpoint != nullptr ? endpoint->tree().all_gather(mine, fault) : std::vector{mine};
}

void Control::abandon(const Error& error) noexcept {
  try {
    if (Endpoint* endpoint = state_->endpoint()) endpoint->tree().abandon(error);
  } catch (...) {
    log::warn("cannot tell the other ranks that this one failed: {}", current_error().what());
  }
}

void Control::leave() {
  if (Endpoint* endpoint = state_->endpoint()) endpoint->tree().leave();
}

std::uint64_t Control::next_round() {
  Endpoint* const endpoint = state_->endpoint();
  return endpoint != nullptr ? endpoint->tree().next_round() : 0;
}

void Control::serve(Topic topic, Handler handler) {
  if (Endpoint* endpoint = state_->endpoint()) endpoint->rpc_server().serve(topic, std::move(handler));
}

Control::PendingAnswer Control::start_request(int peer, Topic topic, const Bytes& request) {
  const std::shared_ptr rpc = state_->open_rpc(peer);
  rpc->ask(topic, request);
  return [this, rpc, peer](const Fault& fault) { return body_of_answer(state_->await_reply(*rpc, peer, fault)); };
}

Bytes Control::request_again(int peer, Topic topic, const Bytes& request, const Fault& fault) {
  auto rpc = state_->cached_rpc(peer);
  rpc->ask(topic, request);
  Message reply = state_->await_reply(*rpc, peer, fault);
  state_->cache(peer, std::move(rpc));
  return body_of_answer(std::move(reply));
}

std::unique_ptr<AsyncRpc> Control::open_rpc(int peer) { return state_->open_rpc(peer); }

std::unique_ptr<AsyncRpc> Control::open_overlay_rpc(int peer) {
  return state_->endpoint_to_ask().overlay().open_rpc(peer);
}

bool Control::is_overlay_neighbour(int peer) const { return state_->endpoint_to_ask().overlay().is_neighbour(peer); }

void Control::publish(const std::string& key, Bytes value, Descriptor descriptor) {
  Message reply{MessageKind::Answer, std::move(value)};
  if (descriptor) reply.descriptor = std::make_shared<Descriptor>(std::move(descriptor));
  if (Endpoint* endpoint = state_->endpoint()) endpoint->rpc_server().publish(key, std::move(reply));
}

void Control::withdraw(const std::string& key) {
  if (Endpoint* endpoint = state_->endpoint()) endpoint->rpc_server().withdraw(key);
}

Control::Published Control::look_up(int peer, const std::string& key, const Fault& fault,
                                    const std::function<void()>& meanwhile) {
  const auto rpc = state_->open_rpc(peer);
  rpc->send({MessageKind::LookUp, key});
  Message reply = state_->await_reply(*rpc, peer, fault, meanwhile);
  const std::shared_ptr<Descriptor> passed = reply.descriptor;
  if (passed && !*passed) throw system_error(EMFILE, text("cannot receive a memory handle from {}", describe(peer)));
  return {body_of_answer(std::move(reply)), passed ? std::move(*passed) : Descriptor()};
}

}  // namespace tutti
