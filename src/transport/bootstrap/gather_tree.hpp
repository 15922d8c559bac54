// All-gather over sessions that last for the communicator's life: up the tree, then down again.
#pragma once
#include <map>

#include "transport/bootstrap/rpc_client.hpp"
#include "transport/bootstrap/tree.hpp"

namespace tutti {

/// Each all-gather is a numbered round. The event loop's thread floods the failure of a round along the tree at once,
/// so it reaches ranks that begin the round only after the rank that failed has gone. It does the same when a neighbour
/// leaves, so a death is known whether or not the ranks around it take part.
class GatherTree {
 public:
  GatherTree(Sessions& sessions, RpcClient& rpc_client, int rank, int size);

  /// Connects to the parent, and waits until each child has connected or is gone. `peers` must outlive this.
  void connect(const PeerTable& peers, const Fault& fault);
  std::vector<Bytes> all_gather(const Bytes& mine, const Fault& fault);
  void abandon(const Error& error);
  void leave();
  std::uint64_t next_round();

  void on_attach(ConnectionId connection, int from);
  void on_message(ConnectionId connection, const Message& message);
  void on_end(ConnectionId connection, int error);

 private:
  using Round = std::uint64_t;
  using Lock = std::unique_lock<std::mutex>;
  struct Neighbour {
    ConnectionId connection = 0;
    std::optional<DisconnectReason> disconnect_reason;
    std::map<Round, Bytes> received;
    Round finished = 0;  // The results of earlier rounds have crossed the connection.
  };
  /// A rank has left, so no round from `first` on can complete.
  struct Loss {
    Round first;
    Error error;
  };

  Neighbour* neighbour_on(ConnectionId connection);
  Bytes exchange(Round round, Bytes gathered, Lock& lock, const Fault& fault);
  Bytes receive(int from, Round round, Lock& lock, const Fault& fault);
  void send(int to, Round round, const Bytes& bytes);
  void flood(Round round, const Error& error, ConnectionId source);
  void flood(const Loss& loss, ConnectionId source);
  void flood_disconnects();
  /// An outage is a loss only to a rank that has waited through it.
  void check_for_outages(Clock::time_point waiting_since);
  /// Tells a new connection what was flooded before it was there.
  void catch_up(ConnectionId connection);

  Sessions& sessions_;
  RpcClient& rpc_client_;
  const int rank_;
  const TreePlace place_;

  std::mutex mutex_;
  std::condition_variable changed_;
  const PeerTable* peers_ = nullptr;
  std::map<int, Neighbour> neighbours_;
  std::map<ConnectionId, int> probes_;  // To children that are slow to connect. One ends if its child is gone.
  std::map<Round, Error> failures_;
  std::vector<Loss> losses_;  // Each begins at an earlier round than the one before it.
  Round next_round_ = 0;
};

}  // namespace tutti
