// The sending end of a verbs link.
#pragma once
#include <bitset>
#include <deque>
#include <map>

#include "transport/net/fixed_reader.hpp"
#include "transport/net/outbound_connection.hpp"
#include "transport/net/verbs/queue_pair_set.hpp"

namespace tutti {

class VerbsSender {
 public:
  VerbsSender(const NetContext& context, Rails& rails, int peer);

  void add_route(RouteId id, const Network::Route& route);
  bool is_idle() const { return waiting_.empty() && in_flight_.empty(); }
  void submit(const ProxyOp& op) { waiting_.push_back(op); }
  bool progress();
  void complete(std::size_t rail, const ibv_wc& completion);
  void tick();
  void shut_down() { connection_.close(); }

 private:
  struct InFlight {
    RequestRing::Receipt receipt;
    std::array<std::uint64_t, kMaxRails> posted;  // It has landed once each rail has completed this many requests.
  };
  struct Failure {
    Error error;
    Clock::time_point since;
  };

  void handshake();
  void on_route_reply(const RouteReply& reply);
  bool post_waiting();
  bool stage_put(const ProxyOp& op, const RemoteRegion& target);
  bool stage_signal(const ProxyOp& op, const RemoteRegion& signals);
  bool stage_signal_messages(const ProxyOp& op);
  bool finish_landed();
  void drop_all();

  const NetContext& context_;
  int peer_;
  std::optional<QueuePairSet> pairs_;  // Gone once the peer is.
  bool by_message_ = false;
  std::optional<Failure> failure_;

  std::deque<std::pair<RouteId, Network::Route>> unanswered_;
  bool has_asked_ = false;  // About the first of them. With one at a time, the socket always has room.
  FixedReader<RouteReply> reader_;
  std::map<RouteId, RouteReply> routes_;

  std::deque<ProxyOp> waiting_;
  std::uint64_t staged_bytes_ = 0;  // Of the first waiting op.
  std::deque<InFlight> in_flight_;
  std::size_t next_rail_ = 0;
  std::bitset<kMaxRails> carried_data_;  // Since the last signal message.
  std::uint64_t signal_messages_ = 0;

  OutboundConnection connection_;
};

}  // namespace tutti
