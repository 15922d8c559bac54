#include "transport/net/tcp/tcp_transport.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>

#include "transport/bootstrap/socket.hpp"
#include "transport/net/busy_list.hpp"
#include "transport/net/outbound_connection.hpp"
#include "transport/net/tcp/frame.hpp"

namespace tutti {
namespace {

/// The most that one connection moves before the others, and the queue, get their turn.
constexpr std::size_t kBytesPerTurn = std::size_t{1} << 20;

/// The pieces of one sendmsg().
class Gather {
 public:
  /// Leaves out the first `skip` bytes of what is added.
  explicit Gather(std::size_t skip) : skip_(skip) {}

  bool is_full() const { return count_ + 2 > pieces_.size() || bytes_ >= kBytesPerTurn; }
  std::size_t bytes() const { return bytes_; }

  void add(void* data, std::size_t size) {
    const std::size_t skipped = std::min(skip_, size);
    skip_ -= skipped;
    if (skipped == size) return;
    pieces_[count_++] = {static_cast<std::byte*>(data) + skipped, size - skipped};
    bytes_ += size - skipped;
  }

  ssize_t send(const Descriptor& socket) {
    const msghdr message{.msg_iov = pieces_.data(), .msg_iovlen = count_};
    return sendmsg(socket.get(), &message, MSG_NOSIGNAL | MSG_DONTWAIT);
  }

 private:
  std::array<iovec, 128> pieces_;
  std::size_t count_ = 0;
  std::size_t bytes_ = 0;
  std::size_t skip_;
};

class Sender {
 public:
  Sender(const NetContext& context, int peer)
      : context_(context), connection_(context, peer, [this] { has_room_ = true; }) {}

  bool is_idle() const { return queue_.empty(); }

  void submit(const ProxyOp& op) {
    const Request& request = op.request;
    const Frame frame{op.route.target, op.route.signals, request.target, request.bytes, request.signal, request.value};
    queue_.push_back({frame, op.receipt, op.route.source, request.source});
  }

  bool progress() {
    if (connection_.has_ended()) {
      while (!queue_.empty()) finish_first();
      return true;
    }
    if (!connection_.is_open() || !has_room_) return false;
    send();
    return true;
  }

  void tick() { connection_.tick(); }
  void shut_down() { connection_.close(); }

 private:
  struct PendingFrame {
    Frame frame;
    RequestRing::Receipt receipt;
    RegionId source_region;
    std::uint64_t source;
  };

  void send() {
    Gather gather(sent_);
    for (auto pending = queue_.begin(); pending != queue_.end() && !gather.is_full(); ++pending) {
      const std::uint64_t bytes = pending->frame.bytes;
      gather.add(&pending->frame, sizeof(Frame));
      if (bytes != 0) gather.add(context_.regions.require(pending->source_region, pending->source, bytes), bytes);
    }
    const ssize_t result = gather.send(connection_.socket());
    if (result >= 0)
      advance(static_cast<std::size_t>(result));
    else if (errno == EAGAIN)
      has_room_ = false;
    else if (errno != EINTR)
      connection_.end(errno);
  }

  void advance(std::size_t bytes) {
    connection_.expect_delivery();
    sent_ += bytes;
    while (!queue_.empty() && sent_ >= sizeof(Frame) + queue_.front().frame.bytes) {
      sent_ -= sizeof(Frame) + queue_.front().frame.bytes;
      finish_first();
    }
  }

  void finish_first() {
    queue_.front().receipt.finish();
    queue_.pop_front();
  }

  const NetContext& context_;
  std::deque<PendingFrame> queue_;
  std::size_t sent_ = 0;  // Of the first parcel.
  bool has_room_ = true;
  OutboundConnection connection_;
};

class Receiver {
 public:
  Receiver(const NetContext& context, int peer, Descriptor socket)
      : context_(context), peer_(peer), reader_(context.regions) {
    keep_alive(socket, context.settings.heartbeat_seconds);
    socket_.emplace(context.proxy, std::move(socket), EPOLLIN, context.fault, [this](std::uint32_t) { receive(); });
  }

  bool is_open() const { return socket_.has_value(); }

 private:
  void receive() {
    try {
      std::size_t total = 0;
      while (receive_once(total) && total < kBytesPerTurn) continue;
      if (total != 0 && is_open()) socket_->note_input();
    } catch (const Error& error) {
      throw context_.link_error(peer_, context_.interface, text("it sent a bad frame: {}", error.what()));
    }
  }

  // One call takes the rest of the present payload straight to its place, and many small frames after it. Returns
  // whether more may be waiting.
  bool receive_once(std::size_t& total) {
    std::array<std::byte, 32 << 10> spill;
    const std::span<std::byte> direct = reader_.destination();
    std::array<iovec, 2> pieces{{{direct.data(), direct.size()}, {spill.data(), spill.size()}}};
    const std::size_t first = direct.empty() ? 1 : 0;
    msghdr message{.msg_iov = &pieces[first], .msg_iovlen = pieces.size() - first};
    const ssize_t result = recvmsg(socket_->descriptor().get(), &message, MSG_DONTWAIT);
    if (result <= 0) {
      if (result == 0 || (errno != EAGAIN && errno != EINTR)) end(result == 0 ? 0 : errno);
      return false;
    }
    const auto bytes = static_cast<std::size_t>(result);
    const std::size_t landed = std::min(bytes, direct.size());
    if (landed != 0) reader_.landed(landed);
    reader_.consume(std::span(spill).first(bytes - landed));
    total += bytes;
    return bytes == direct.size() + spill.size();
  }

  void end(int error) {
    socket_.reset();
    context_.socket_ended(peer_, error);
  }

  const NetContext& context_;
  int peer_;
  FrameReader reader_;
  std::optional<Proxy::Socket> socket_;
};

class TcpTransport : public Transport {
 public:
  explicit TcpTransport(const NetContext& context) : context_(context) {}

  std::string describe() const override { return text("TCP ({})", context_.interface); }

  void add_route(RouteId /*id*/, const Network::Route& route) override {
    senders_.try_emplace(route.peer, context_, route.peer);
  }

  void accept(int peer, Descriptor socket) override { receivers_.try_emplace(peer, context_, peer, std::move(socket)); }

  void shut_down() override {
    for (auto& [peer, sender] : senders_) sender.shut_down();
  }

  bool may_deliver(int peer) const override {
    const auto found = receivers_.find(peer);
    return found != receivers_.end() && found->second.is_open();
  }

  void submit(const ProxyOp& op) override { busy_.submit(senders_.at(op.route.peer), op); }

  bool progress() override { return busy_.progress(); }

  void tick() override {
    for (auto& [peer, sender] : senders_) sender.tick();
  }

 private:
  const NetContext& context_;
  std::map<int, Sender> senders_;
  std::map<int, Receiver> receivers_;
  BusyList<Sender> busy_;
};

}  // namespace

std::unique_ptr<Transport> make_tcp_transport(const NetContext& context) {
  return std::make_unique<TcpTransport>(context);
}

}  // namespace tutti
