#include "transport/net/tcp/tcp_transport.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "transport/bootstrap/socket.hpp"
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

  bool is_full() const { return frames_ == headers_.size() || bytes_ >= kBytesPerTurn; }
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
    if (skipped == size) return;
    pieces_[count_++] = {static_cast<std::byte*>(const_cast<void*>(data)) + skipped, size - skipped};
    bytes_ += size - skipped;
  }

  std::array<Frame, kMostFrames> headers_;
  std::array<iovec, 2 * kMostFrames> pieces_;
  std::size_t frames_ = 0;
  std::size_t count_ = 0;
  std::size_t bytes_ = 0;
  std::size_t skip_;
};

class TcpSender final : public Sender {
 public:
  TcpSender(const NetContext& context, const Dial& dial, SendQueue& queue)
      : context_(context),
        queue_(queue),
        next_(queue.first()),
        connection_(context, dial, [this] { has_room_ = true; }) {}

  bool is_open() const override { return connection_.is_open(); }
  std::string devices() const override { return context_.interface; }
  bool has_unsent() const override { return next_ != queue_.end(); }
  bool has_backlog() const override { return has_unsent() || (is_open() && has_unsent_bytes(connection_.socket())); }
  void tick() override { connection_.tick(); }

  bool progress() override {
    if (!has_unsent() || !connection_.is_open() || !has_room_) return false;
    Gather gather(sent_);
    for (std::uint64_t number = next_; number < queue_.end() && !gather.is_full(); ++number) {
      const SendQueue::Op& op = queue_[number];
      const Request& request = op.request;
      const std::byte* const payload = request.bytes != 0 ? queue_.lasting_payload(number) : nullptr;
      if (request.bytes != 0 && payload == nullptr) break;
      gather.add({op.route.target, op.route.signals, request.target, request.bytes, request.signal, request.value},
                 payload);
    }
    if (gather.is_empty()) return false;
    const ssize_t result = gather.send(connection_.socket());
    if (result >= 0)
      advance(static_cast<std::size_t>(result));
    else if (errno == EAGAIN)
      has_room_ = false;
    else if (errno != EINTR)
      connection_.end(errno);
    return true;
  }

 private:
  void advance(std::size_t bytes) {
    connection_.expect_delivery();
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
  OutboundConnection connection_;
};

class TcpReceiver final : public Receiver {
 public:
  TcpReceiver(const NetContext& context, const DataHello& hello, Descriptor socket)
      : context_(context), peer_(static_cast<int>(hello.rank)), first_(hello.first), reader_(context.regions) {
    keep_alive(socket, context.settings.heartbeat_seconds);
    socket_.emplace(context.proxy, std::move(socket), EPOLLIN, context.fault, [this](std::uint32_t) { receive(); });
  }

  bool may_deliver() const override { return socket_.has_value(); }
  std::uint64_t applied() const override { return first_ + reader_.frames_applied(); }
  void fence() override { socket_.reset(); }

 private:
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
    std::array<std::byte, 32 << 10> spill;
    const std::span<std::byte> direct = reader_.destination();
    std::array<iovec, 2> pieces{{{direct.data(), direct.size()}, {spill.data(), spill.size()}}};
    const std::size_t first = direct.empty() ? 1 : 0;
    msghdr message{.msg_iov = &pieces[first], .msg_iovlen = pieces.size() - first};
    const ssize_t result = recvmsg(socket_->descriptor().get(), &message, MSG_DONTWAIT);
    if (result <= 0) {
      if (result == 0 || (errno != EAGAIN && errno != EINTR)) socket_.reset();
      return false;
    }
    const auto bytes = static_cast<std::size_t>(result);
    const std::size_t landed = std::min(bytes, direct.size());
    if (landed != 0) reader_.landed(landed);
    reader_.consume(std::span(spill).first(bytes - landed));
    total += bytes;
    return bytes == direct.size() + spill.size();
  }

  const NetContext& context_;
  int peer_;
  std::uint64_t first_;
  FrameReader reader_;
  std::optional<Proxy::Socket> socket_;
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
