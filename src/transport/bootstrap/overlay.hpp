// Carries requests between any two ranks over a few connections that last, by way of other ranks.
#pragma once
#include <map>

#include "transport/bootstrap/rpc_client.hpp"
#include "transport/bootstrap/rpc_server.hpp"

namespace tutti {

/// Each hop goes back, round the ranks, by one octal digit of the distance that is left. So N ranks have 7 log8(N)
/// neighbours each, and a request takes log8(N) hops. Delivery is best effort: a rank that is stopped or gone drops it.
/// Safe to use from any thread.
class Overlay {
 public:
  Overlay(EventLoop& loop, RpcClient& rpc_client, RpcServer& rpc_server, int rank, int size)
      : loop_(loop), rpc_client_(rpc_client), rpc_server_(rpc_server), rank_(rank), size_(size) {}

  /// `peers` must outlive this.
  void open(const PeerTable& peers);
  /// Whether a request reaches `peer` in one hop.
  bool is_neighbour(int peer) const;
  /// It never reports a disconnect.
  std::unique_ptr<AsyncRpc> open_rpc(int peer);

  void on_message(std::string_view packet);
  void on_end(ConnectionId connection);

 private:
  class RoutedRpc;
  struct Header {
    std::int32_t to;
    std::int32_t from;
    std::uint64_t ticket;
  };
  struct Neighbour {
    ConnectionId connection = 0;
    Clock::time_point down_until;
  };

  int distance_to(int peer) const { return (rank_ - peer + size_) % size_; }
  void send(const Header& header, const Message& message);
  void forward(int to, std::string_view packet);

  EventLoop& loop_;
  RpcClient& rpc_client_;
  RpcServer& rpc_server_;
  const int rank_;
  const int size_;

  std::mutex mutex_;  // Guards what follows.
  const PeerTable* peers_ = nullptr;
  std::map<int, Neighbour> neighbours_;
  std::map<std::uint64_t, std::optional<Message>> replies_;  // By ticket, for as long as its RPC lasts.
  std::uint64_t next_ticket_ = 0;
};

}  // namespace tutti
