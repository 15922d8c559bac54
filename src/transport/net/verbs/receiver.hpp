// The receiving end of a verbs link. Puts need nothing from it once it has answered for their route.
#pragma once
#include "transport/net/fixed_reader.hpp"
#include "transport/net/transport.hpp"
#include "transport/net/verbs/queue_pair_set.hpp"

namespace tutti {

class VerbsReceiver {
 public:
  /// What all of a rank's receivers share.
  struct Shared {
    Rails& rails;
    bool gpudirect = false;
    bool draining = false;  ///< A socket has closed since the completion queues were last seen empty.
    std::map<std::pair<std::size_t, std::uint32_t>, VerbsReceiver*> by_queue_pair;  ///< By rail and number.
  };

  VerbsReceiver(const NetContext& context, Shared& shared, int peer, Descriptor socket);

  bool is_open() const { return socket_.has_value(); }
  void receive(const ibv_wc& completion, const SignalMessage& message);
  void publish();

 private:
  void handshake();
  void connect(const Endpoints& remote);
  RemoteRegion describe(RegionId region);
  void end(int error);

  /// Runs `step`, and makes its Error name the peer and the adapter.
  template <class Step>
  void on_link(Step step);

  const NetContext& context_;
  Shared& shared_;
  int peer_;
  std::optional<QueuePairSet> pairs_;  // Outlives the socket: signal messages may still be in the completion queue.
  SignalReorderBuffer reorder_;
  FixedReader<RouteRequest> reader_;
  std::optional<Proxy::Socket> socket_;
};

}  // namespace tutti
