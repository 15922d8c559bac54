#include "transport/net/tcp/tcp_transport.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <deque>
#include <limits>

#include "transport/bootstrap/socket.hpp"
#include "transport/net/outbound_connection.hpp"
#include "transport/net/tcp/frame.hpp"

namespace tutti {
namespace {

/// The most that one connection moves before the others, and the queue, get their turn.
constexpr std::size_t kBytesPerTurn = std::size_t{1} << 20;

/// Deals a connection's bytes to its sockets in turn. The receiver reads them in the same order, so the stream stays
/// one, while the system moves all sockets' shares at once.
class Striping {
 public:
  static constexpr std::size_t kMostStreams = 16;

  explicit Striping(std::size_t streams) : streams_(std::clamp<std::size_t>(streams, 1, kMostStreams)) {}

  std::size_t streams() const { return streams_; }
  std::size_t stream() const { return position_ / kStripe % streams_; }
  /// Until the next stream's turn.
  std::size_t room() const {
    return streams_ == 1 ? std::numeric_limits<std::size_t>::max() : kStripe - position_ % kStripe;
  }
  void advance(std::size_t bytes) { position_ += bytes; }

 private:
  static constexpr std::size_t kStripe = 128 << 10;

  std::size_t streams_;
  std::uint64_t position_ = 0;
};

/// The pieces of one sendmsg().
class Gather {
 public:
  /// Leaves out the first `skip` bytes of what is added, and all after the next `room`.
  Gather(std::size_t skip, std::size_t room) : skip_(skip), room_(room) {}

  bool is_full() const { return frames_ == headers_.size() || bytes_ >= std::min(room_, kBytesPerTurn); }
  bool is_empty() const { return frames_ == 0; }

  void add(const Frame& frame, const std::byte* payload) {
    add(&(headers_[frames_++] = frame), sizeof frame);
    add(payload, frame.bytes);
  }

  ssize_t send(const Descriptor& socket) {
    const msghdr message{.msg_iov = pieces_.data(), .msg_iovlen = count_};
    return sendmsg(socket.get(), &message, MSG_NOSIGNAL | MSG_DONTWAIT);
  }

 private:
  static constexpr std::size_t kMostFrames = 64;

  void add(const void* data, std::size_t size) {
    const std::size_t skipped = std::min(skip_, size);
    skip_ -= skipped;
    const std::size_t taken = std::min(size - skipped, room_ - bytes_);
    if (taken == 0) return;
    pieces_[count_++] = {static_cast<std::byte*>(const_cast<void*>(data)) + skipped, taken};
    bytes_ += taken;
  }

  std::array<Frame, kMostFrames> headers_;
  std::array<iovec, 2 * kMostFrames> pieces_;
  std::size_t frames_ = 0;
  std::size_t count_ = 0;
  std::size_t bytes_ = 0;
  std::size_t skip_;
  std::size_t room_;
};

class TcpSender final : public Sender {
 public:
  TcpSender(const NetContext& context, const Dial& dial, SendQueue& queue)
      : context_(context),
        queue_(queue),
        next_(queue.first()),
        striping_(static_cast<std::size_t>(context.settings.socket_threads) * context.settings.sockets_per_thread) {
    Dial one = dial;
    one.hello.streams = static_cast<std::uint8_t>(striping_.streams());
    for (; one.hello.stream < one.hello.streams; ++one.hello.stream)
      connections_.emplace_back(context, one, [this] { has_room_ = true; });
  }

  bool is_open() const override { return std::ranges::all_of(connections_, &OutboundConnection::is_open); }
  std::string devices() const override { return context_.interface; }
  bool has_unsent() const override { return next_ != queue_.end(); }
  bool has_backlog() const override {
    const auto holds_bytes = [](const OutboundConnection& one) {
      return one.is_open() && one.awaits_delivery() && has_unsent_bytes(one.socket());
    };
    return has_unsent() || std::ranges::any_of(connections_, holds_bytes);
  }
  void tick() override { std::ranges::for_each(connections_, &OutboundConnection::tick); }
  void probe() override { std::ranges::for_each(connections_, &OutboundConnection::probe); }

  bool progress() override {
    if (!has_unsent() || !is_open() || !has_room_) return false;
    OutboundConnection& connection = connections_[striping_.stream()];
    Gather gather(sent_, striping_.room());
    for (std::uint64_t number = next_; number < queue_.end() && !gather.is_full(); ++number) {
      const SendQueue::Op& op = queue_[number];
      const Request& request = op.request;
      const std::byte* const payload = request.bytes != 0 ? queue_.lasting_payload(number) : nullptr;
      if (request.bytes != 0 && payload == nullptr) break;
      gather.add({op.route.target, op.route.signals, request.target, request.bytes, request.signal, request.value},
                 payload);
    }
    if (gather.is_empty()) return false;
    const ssize_t result = gather.send(connection.socket());
    if (result >= 0)
      advance(static_cast<std::size_t>(result));
    else if (errno == EAGAIN)
      has_room_ = false;
    else if (errno != EINTR)
      connection.end(errno);
    return true;
  }

 private:
  void advance(std::size_t bytes) {
    connections_[striping_.stream()].expect_delivery();
    striping_.advance(bytes);
    sent_ += bytes;
    for (; has_unsent() && sent_ >= sizeof(Frame) + queue_[next_].request.bytes; ++next_)
      sent_ -= sizeof(Frame) + queue_[next_].request.bytes;
    queue_.release(next_);
  }

  const NetContext& context_;
  SendQueue& queue_;
  std::uint64_t next_;    // The op to send,
  std::size_t sent_ = 0;  // and how much of it has gone.
  bool has_room_ = true;
  Striping striping_;
  std::deque<OutboundConnection> connections_;
};

class TcpReceiver final : public Receiver {
 public:
  TcpReceiver(const NetContext& context, const DataHello& hello, Descriptor socket)
      : context_(context),
        peer_(static_cast<int>(hello.rank)),
        first_(hello.first),
        reader_(context.regions),
        striping_(hello.streams),
        streams_(striping_.streams()) {
    add_stream(hello, std::move(socket));
  }

  void add_stream(const DataHello& hello, Descriptor socket) override {
    if (hello.stream >= streams_.size() || std::exchange(streams_[hello.stream].has_come, true)) return;
    keep_alive(socket, context_.settings.heartbeat_seconds);
    streams_[hello.stream].socket = std::move(socket);
    if (hello.stream == striping_.stream()) watch_next();
  }

  bool may_deliver() const override { return socket_.has_value(); }
  std::uint64_t applied() const override { return first_ + reader_.frames_applied(); }
  void call_on_reset(const std::function<void()>& callback) override { on_reset_ = callback; }
  void fence() override {
    socket_.reset();
    streams_.clear();
  }

 private:
  struct Stream {
    Descriptor socket;  // Empty during its turn.
    bool has_come = false;
  };

  void watch_next() {
    if (Descriptor& next = streams_[striping_.stream()].socket)
      socket_.emplace(context_.proxy, std::move(next), EPOLLIN, context_.fault, [this](std::uint32_t) { receive(); });
  }

  void advance(std::size_t bytes) {
    const std::size_t stream = striping_.stream();
    striping_.advance(bytes);
    if (striping_.stream() == stream) return;
    streams_[stream].socket = socket_->release();
    socket_.reset();
    watch_next();
  }

  void receive() {
    try {
      std::size_t total = 0;
      while (receive_once(total) && total < kBytesPerTurn) continue;
      if (total != 0 && socket_) socket_->note_input();
    } catch (const Error& error) {
      throw context_.link_error(peer_, context_.interface, text("it sent a bad frame: {}", error.what()));
    }
  }

  // One call takes the rest of the present payload straight to its place, and many small frames after it. Returns
  // whether more may be waiting.
  bool receive_once(std::size_t& total) {
    std::array<std::byte, 32 << 10> buffer;
    std::span<std::byte> direct = reader_.destination();
    direct = direct.first(std::min(direct.size(), striping_.room()));
    const std::span<std::byte> spill(buffer.data(), std::min(buffer.size(), striping_.room() - direct.size()));
    std::array<iovec, 2> pieces{{{direct.data(), direct.size()}, {spill.data(), spill.size()}}};
    const std::size_t first = direct.empty() ? 1 : 0;
    msghdr message{.msg_iov = &pieces[first], .msg_iovlen = pieces.size() - first};
    const ssize_t result = recvmsg(socket_->descriptor().get(), &message, MSG_DONTWAIT);
    if (result <= 0) {
      const bool was_reset = result < 0 && errno != EAGAIN && errno != EINTR;
      if (result == 0 || was_reset) fence();
      if (was_reset && on_reset_) on_reset_();
      return false;
    }
    const auto bytes = static_cast<std::size_t>(result);
    const std::size_t landed = std::min(bytes, direct.size());
    if (landed != 0) reader_.landed(landed);
    reader_.consume(spill.first(bytes - landed));
    total += bytes;
    advance(bytes);
    return socket_ && bytes == direct.size() + spill.size();
  }

  const NetContext& context_;
  int peer_;
  std::uint64_t first_;
  FrameReader reader_;
  Striping striping_;
  std::vector<Stream> streams_;
  std::optional<Proxy::Socket> socket_;  // The stream whose turn it is.
  std::function<void()> on_reset_;
};

class TcpTransport : public Transport {
 public:
  explicit TcpTransport(const NetContext& context) : context_(context) {}

  std::string describe() const override { return text("TCP ({})", context_.interface); }

  std::unique_ptr<Sender> connect(const Dial& dial, SendQueue& queue) override {
    return std::make_unique<TcpSender>(context_, dial, queue);
  }

  std::unique_ptr<Receiver> accept(const DataHello& hello, Descriptor socket) override {
    return std::make_unique<TcpReceiver>(context_, hello, std::move(socket));
  }

 private:
  const NetContext& context_;
};

}  // namespace

std::unique_ptr<Transport> make_tcp_transport(const NetContext& context) {
  return std::make_unique<TcpTransport>(context);
}

}  // namespace tutti
