#include "transport/bootstrap/overlay.hpp"

#include "base/log.hpp"

namespace tutti {
namespace {

constexpr int kRadix = 8;
/// For this long after its connection has ended, a neighbour is not tried again, and requests go round it if they can.
constexpr std::chrono::seconds kHoldDown{10};
/// Limits what is kept for a neighbour that is stopped.
constexpr std::size_t kMaxBacklog = 1024;

}  // namespace

class Overlay::RoutedRpc final : public AsyncRpc {
 public:
  RoutedRpc(Overlay& overlay, const Header& header) : overlay_(overlay), header_(header) {}
  RoutedRpc(const RoutedRpc&) = delete;
  RoutedRpc& operator=(const RoutedRpc&) = delete;
  ~RoutedRpc() override {
    const std::lock_guard lock(overlay_.mutex_);
    overlay_.replies_.erase(header_.ticket);
  }

  void ask(Topic topic, const Bytes& request) override {
    overlay_.send(header_, {MessageKind::Request, Writer().plain(topic).raw(request).take()});
  }

  std::optional<Bytes> answer() override {
    const std::lock_guard lock(overlay_.mutex_);
    std::optional<Message> reply = std::exchange(overlay_.replies_.at(header_.ticket), std::nullopt);
    if (!reply) return std::nullopt;
    return body_of_answer(std::move(*reply));
  }

  std::optional<DisconnectReason> disconnect_reason() const override { return std::nullopt; }

 private:
  Overlay& overlay_;
  Header header_;
};

void Overlay::open(const PeerTable& peers) {
  const std::lock_guard lock(mutex_);
  peers_ = &peers;
}

bool Overlay::is_neighbour(int peer) const {
  int distance = distance_to(peer);
  while (distance >= kRadix && distance % kRadix == 0) distance /= kRadix;
  return distance < kRadix;
}

std::unique_ptr<AsyncRpc> Overlay::open_rpc(int peer) {
  const std::lock_guard lock(mutex_);
  replies_[next_ticket_] = {};
  return std::make_unique<RoutedRpc>(*this, Header{peer, rank_, next_ticket_++});
}

void Overlay::send(const Header& header, const Message& message) {
  forward(header.to, Writer().plain(header).plain(message.kind).raw(message.body).take());
}

void Overlay::forward(int to, std::string_view packet) {
  const std::lock_guard lock(mutex_);
  if (peers_ == nullptr) return;
  const int distance = distance_to(to);
  for (int unit = 1; unit <= distance; unit *= kRadix) {
    const int step = distance / unit % kRadix * unit;
    if (step == 0) continue;
    const int hop = (rank_ - step + size_) % size_;
    Neighbour& neighbour = neighbours_[hop];
    if (Clock::now() < neighbour.down_until || loop_.backlog(neighbour.connection) >= kMaxBacklog) continue;
    try {
      if (neighbour.connection == 0) neighbour.connection = rpc_client_.connect_plainly(peers_->members[hop]);
      return loop_.send(neighbour.connection, {MessageKind::Routed, Bytes(packet)});
    } catch (const Error& error) {
      log::info("cannot pass on a request for rank {}: {}", to, error.what());
      neighbour.down_until = Clock::now() + kHoldDown;
    }
  }
}

void Overlay::on_message(std::string_view packet) {
  Reader reader(packet);
  const Header header{reader.up_to(size_ - 1), reader.up_to(size_ - 1), reader.plain<std::uint64_t>()};
  if (header.to != rank_) return forward(header.to, packet);
  if (const auto kind = reader.plain<MessageKind>(); kind != MessageKind::Request) {
    const std::lock_guard lock(mutex_);
    if (const auto found = replies_.find(header.ticket); found != replies_.end())
      found->second = {kind, Bytes(reader.rest())};
  } else if (const std::optional<Message> reply = rpc_server_.reply_to(header.from, reader.rest())) {
    send({header.from, rank_, header.ticket}, *reply);
  }
}

void Overlay::on_end(ConnectionId connection) {
  const std::lock_guard lock(mutex_);
  for (auto& [rank, neighbour] : neighbours_)
    if (neighbour.connection == connection) neighbour = {0, Clock::now() + kHoldDown};
}

}  // namespace tutti
