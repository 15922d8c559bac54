// The receiving end of a verbs connection. Puts need nothing from it once it has answered for their region.
#pragma once
#include "transport/net/fixed_reader.hpp"
#include "transport/net/transport.hpp"
#include "transport/net/verbs/handshake.hpp"
#include "transport/net/verbs/rail_group.hpp"

namespace tutti {

class VerbsReceiver final : public Receiver, private RailGroup::User {
 public:
  VerbsReceiver(const NetContext& context, RailGroup& rails, const DataHello& hello, Descriptor socket);
  VerbsReceiver(const VerbsReceiver&) = delete;
  VerbsReceiver& operator=(const VerbsReceiver&) = delete;
  ~VerbsReceiver() override { rails_.remove(id_); }

  bool may_deliver() const override { return socket_ || rails_.is_draining(); }
  std::uint64_t applied() const override { return std::max(first_, reorder_.applied()); }
  void fence() override;

 private:
  void on_port_down(std::size_t rail) override;
  void on_signal(const ibv_wc& completion, const SignalMessage& message) override;
  void publish() override;

  void handshake();
  void connect(const KeyRequest& request);
  bool try_to_connect(const KeyRequest& request, RailPairs& suspects);
  RemoteRegion describe(RegionId region);
  /// The sender sees the socket close, and starts to heal the link.
  void end();

  /// Runs `step`, and makes its Error name the peer and the adapter.
  template <class Step>
  void on_link(Step step);

  const NetContext& context_;
  RailGroup& rails_;
  int peer_;
  bool is_probe_;
  std::uint64_t first_;
  std::optional<RailPairs> chosen_;
  std::size_t pairs_per_rail_ = 1;
  /// By path. They outlive the socket: signal messages may still be in the completion queue.
  std::array<std::optional<QueuePair>, kMaxPaths> pairs_;
  SignalReorderBuffer reorder_;
  FixedReader<KeyRequest> reader_;
  std::optional<Proxy::Socket> socket_;
  int id_ = 0;
};

}  // namespace tutti
