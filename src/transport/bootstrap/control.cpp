#include "transport/bootstrap/control.hpp"

#include <sys/resource.h>

#include "base/thread.hpp"
#include "transport/bootstrap/desk.hpp"
#include "transport/bootstrap/gather_tree.hpp"
#include "transport/bootstrap/join.hpp"
#include "transport/bootstrap/overlay.hpp"
#include "transport/bootstrap/rendezvous.hpp"

namespace tutti {
namespace {

constexpr std::size_t kMaxKeptCalls = 128;

/// A rank's sockets, and the thread that serves them.
class Endpoint final : public Switchboard::Client {
 public:
  Endpoint(Member self, int size, const Address& address, const Settings& settings)
      : self_(std::move(self)),
        size_(size),
        board_(*this, settings.heartbeat_seconds),
        calls_(board_, self_),
        desk_(board_),
        tree_(board_, calls_, self_.rank, size),
        overlay_(board_, calls_, desk_, self_.rank, size) {
    Listener listener = listen_on(address);
    self_.contact = {listener.address, Secret::random().words[0], Secret::random()};
    board_.listen(std::move(listener.socket), false);
    board_.listen(listen_locally(self_.contact.local_name), true);
    thread_ = start_thread("tutti-control", [this] { board_.run(); });
  }
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() override {
    board_.stop();
    thread_.join();
  }

  const Member& self() const { return self_; }
  Calls& calls() { return calls_; }
  Desk& desk() { return desk_; }
  GatherTree& tree() { return tree_; }
  Overlay& overlay() { return overlay_; }

 private:
  bool admit(LineId line, const Greeting& greeting) override {
    if (greeting.secret != self_.contact.secret || greeting.from < 0 || greeting.from >= size_) return false;
    callers_[line] = greeting.from;
    return true;
  }

  void on_message(LineId line, Message message) override {
    if (calls_.on_message(line, message)) return;
    switch (message.kind) {
      case MessageKind::Request:
        return desk_.on_request(line, callers_.at(line), message.body);
      case MessageKind::LookUp:
        return desk_.on_look_up(line, std::move(message.body));
      case MessageKind::Attach:
        return tree_.on_attach(line, callers_.at(line));
      case MessageKind::Routed:
        return overlay_.on_message(message.body);
      default:
        return tree_.on_message(line, message);
    }
  }

  void on_end(LineId line, int error) override {
    callers_.erase(line);
    calls_.on_end(line, error);
    desk_.on_end(line);
    tree_.on_end(line, error);
    overlay_.on_end(line);
  }

  void on_alarm() override { desk_.on_alarm(); }

  Member self_;
  const int size_;
  Switchboard board_;
  Calls calls_;
  Desk desk_;
  GatherTree tree_;
  Overlay overlay_;
  std::map<LineId, int> callers_;
  std::thread thread_;
};

void check_arrival(const Control::Arrival& arrival) {
  if (arrival.error != nullptr) throw Error(*arrival.error);
  if (arrival.size < 1 || arrival.size > kMaxRanks)
    fail(ncclInvalidArgument, "nranks is {} but must be from 1 to {}", arrival.size, kMaxRanks);
  if (arrival.rank < 0 || arrival.rank >= arrival.size)
    fail(ncclInvalidArgument, "rank is {} but must be from 0 to {}", arrival.rank, arrival.size - 1);
  if (arrival.info.size() > kMaxInfoBytes)
    fail(ncclInternalError, "peer info of {} bytes is over the limit of {}", arrival.info.size(), kMaxInfoBytes);
}

/// NCCL does the same, and programs with many communicators rely on it: the usual soft limit is only 1,024.
void allow_all_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

/// Unless told otherwise, use the interface that leads to the rendezvous, since every rank can reach that network.
Address listening_address(const Invitation& invitation, const Settings& settings) {
  const bool told = !settings.socket_ifname.empty() || settings.socket_family;
  return told ? choose_interface(settings).address : local_address_towards(invitation.address);
}

}  // namespace

class Control::State {
 public:
  State(const Arrival& arrival, const Settings& settings, const Fault& fault) : rank_(arrival.rank) {
    if (arrival.size == 1) {
      check_arrival(arrival);
      roster_ = {Secret::random().words[0], {{.identity = local_identity(settings), .info = arrival.info}}};
    } else {
      join(arrival, settings, fault);
    }
  }

  int rank() const { return rank_; }
  const Roster& roster() const { return roster_; }
  /// Null when the rank is alone.
  Endpoint* endpoint() { return endpoint_.get(); }

  Endpoint& endpoint_to_ask() {
    if (!endpoint_) fail(ncclInternalError, "a rank that is alone has nobody to ask");
    return *endpoint_;
  }

  std::unique_ptr<Calls::Call> call(int peer) { return endpoint_to_ask().calls().call(roster_.members.at(peer)); }

  std::unique_ptr<Calls::Call> kept_call(int peer) {
    std::unique_lock lock(mutex_);
    const auto kept = kept_calls_.extract(peer);
    lock.unlock();
    return kept && !kept.mapped()->disconnect_reason() ? std::move(kept.mapped()) : call(peer);
  }

  void keep(int peer, std::unique_ptr<Calls::Call> call) {
    const std::lock_guard lock(mutex_);
    if (kept_calls_.size() < kMaxKeptCalls) kept_calls_.emplace(peer, std::move(call));
  }

  Message await_reply(Calls::Call& call, int peer, const Fault& fault,
                      const std::function<void()>& meanwhile = {}) const {
    std::optional<Message> reply;
    while (!(reply = call.await(fault, Clock::now() + std::chrono::milliseconds(kFaultPollMilliseconds))) &&
           !call.disconnect_reason())
      if (meanwhile) meanwhile();
    if (!reply) throw Error(ncclRemoteError, tutti::describe(roster_.members[peer], call.disconnect_reason().value()));
    return std::move(*reply);
  }

 private:
  void join(const Arrival& arrival, const Settings& settings, const Fault& fault) {
    const Invitation invitation = decode_id(arrival.id);
    const Application application = prepare(arrival, invitation, settings);
    Message verdict;
    try {
      verdict = await_verdict(endpoint_->calls(), invitation, application, fault);
    } catch (...) {
      if (!fault.raised()) endpoint_->desk().publish(kVerdictKey, refusal(current_error()));
      throw;
    }
    endpoint_->desk().publish(kVerdictKey, verdict);
    roster_ = decode_roster(body_of_answer(std::move(verdict)));
    Reader::require(std::ssize(roster_.members) == arrival.size);

    endpoint_->overlay().open(roster_);
    endpoint_->tree().connect(roster_, fault);
    endpoint_->tree().all_gather({}, fault);  // Now nobody is still waiting for the verdict at this rank.
    endpoint_->desk().withdraw(kVerdictKey);
  }

  /// Opens the endpoint. If that fails, the other ranks are told why.
  Application prepare(const Arrival& arrival, const Invitation& invitation, const Settings& settings) {
    Application application{.size = arrival.size,
                            .member = {.rank = arrival.rank},
                            .backend = arrival.backend,
                            .patience = from_seconds(settings.init_seconds)};
    allow_all_descriptors();
    if (invitation.from_setting && arrival.rank == 0) host_rendezvous(invitation, settings);
    try {
      application.member.identity = local_identity(settings);
      check_arrival(arrival);
      application.member.info = arrival.info;
      endpoint_ = std::make_unique<Endpoint>(application.member, arrival.size, listening_address(invitation, settings),
                                             settings);
      application.member = endpoint_->self();
      return application;
    } catch (...) {
      application.failure = current_error();
      report_failure(invitation, application);
      throw;
    }
  }

  const int rank_;
  Roster roster_;
  std::unique_ptr<Endpoint> endpoint_;
  std::mutex mutex_;
  std::multimap<int, std::unique_ptr<Calls::Call>> kept_calls_;  // None awaits an answer.
};

Control::Control(const Arrival& arrival, const Settings& settings, const Fault& fault)
    : state_(std::make_unique<State>(arrival, settings, fault)) {}

Control::~Control() = default;

int Control::rank() const { return state_->rank(); }
int Control::size() const { return static_cast<int>(state_->roster().members.size()); }
const Identity& Control::identity(int rank) const { return state_->roster().members.at(rank).identity; }
const Bytes& Control::info(int rank) const { return state_->roster().members.at(rank).info; }
std::string Control::describe(int rank) const { return tutti::describe(state_->roster().members.at(rank)); }
std::uint64_t Control::hash() const { return state_->roster().hash; }

Address Control::address() const {
  Address own = state_->roster().members.at(rank()).contact.address;
  own.port = 0;
  return own;
}

std::string Control::describe(int rank, DisconnectReason reason) const {
  return tutti::describe(state_->roster().members.at(rank), reason);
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
  if (Endpoint* endpoint = state_->endpoint()) endpoint->desk().serve(topic, std::move(handler));
}

Bytes Control::request(int peer, Topic topic, const Bytes& request, const Fault& fault) {
  const auto call = state_->call(peer);
  call->ask(topic, request);
  return body_of_answer(state_->await_reply(*call, peer, fault));
}

Bytes Control::request_again(int peer, Topic topic, const Bytes& request, const Fault& fault) {
  auto call = state_->kept_call(peer);
  call->ask(topic, request);
  Message reply = state_->await_reply(*call, peer, fault);
  state_->keep(peer, std::move(call));
  return body_of_answer(std::move(reply));
}

std::unique_ptr<AsyncRpc> Control::open_rpc(int peer) { return state_->call(peer); }

std::unique_ptr<AsyncRpc> Control::open_overlay_rpc(int peer) {
  return state_->endpoint_to_ask().overlay().open_rpc(peer);
}

bool Control::is_overlay_neighbour(int peer) const { return state_->endpoint_to_ask().overlay().is_neighbour(peer); }

void Control::publish(const std::string& key, Bytes value, Descriptor descriptor) {
  Message reply{MessageKind::Answer, std::move(value)};
  if (descriptor) reply.descriptor = std::make_shared<Descriptor>(std::move(descriptor));
  if (Endpoint* endpoint = state_->endpoint()) endpoint->desk().publish(key, std::move(reply));
}

void Control::withdraw(const std::string& key) {
  if (Endpoint* endpoint = state_->endpoint()) endpoint->desk().withdraw(key);
}

Control::Published Control::look_up(int peer, const std::string& key, const Fault& fault,
                                    const std::function<void()>& meanwhile) {
  const auto call = state_->call(peer);
  call->send({MessageKind::LookUp, key});
  Message reply = state_->await_reply(*call, peer, fault, meanwhile);
  const std::shared_ptr<Descriptor> passed = reply.descriptor;
  if (passed && !*passed) throw system_error(EMFILE, text("cannot receive a memory handle from {}", describe(peer)));
  return {body_of_answer(std::move(reply)), passed ? std::move(*passed) : Descriptor()};
}

}  // namespace tutti
