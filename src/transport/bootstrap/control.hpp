// The control plane: how ranks find each other, and talk outside the data path for as long as a communicator lives.
#pragma once
#include <nccl.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/descriptor.hpp"
#include "base/fault.hpp"
#include "base/settings.hpp"
#include "transport/bootstrap/address.hpp"

namespace tutti {

/// Starts a bootstrap root for one communicator in this process, and returns its address with a fresh secret.
ncclUniqueId open_rendezvous(const Settings& settings);

/// The same, for a communicator whose id a parent hands out itself. NCCL_COMM_ID does not apply.
ncclUniqueId open_child_rendezvous(const Settings& settings);

/// Ends the bootstrap root of an id that will not be used, if this process hosts it. A garbled id is ignored.
void close_rendezvous(const ncclUniqueId& id) noexcept;

/// Fails the init of all who wait at the bootstrap root, or come later, if this process hosts it.
void cancel_rendezvous(const ncclUniqueId& id, const Error& error) noexcept;

/// What every rank knows about every other.
struct Identity {
  std::string host_name;
  int pid = 0;
  std::uint64_t host = 0;  ///< Equal for ranks that can share memory. NCCL_HOSTID splits a host.
};

/// What a request is about. Each topic has one handler.
enum class Topic : std::uint8_t { Network, Ring, Watchdog, Rma, Status };

/// Why a connection to a peer ended.
enum class DisconnectReason : std::uint8_t {
  Closed,       ///< The peer has exited, or destroyed its communicator.
  Silent,       ///< Its host did not answer for TUTTI_HEARTBEAT_SECONDS.
  Unreachable,  ///< The network refused to carry the connection, perhaps only for now.
};

/// A connection to one peer, for requests whose answers the asker does not wait for. It must not outlive its Control.
class AsyncRpc {
 public:
  virtual ~AsyncRpc() = default;
  /// The previous request must have been answered.
  virtual void ask(Topic topic, const Bytes& request) = 0;
  /// The answer if it has come. Throws what the handler threw.
  virtual std::optional<Bytes> answer() = 0;
  /// Set once the connection has ended and no answer is left to take.
  virtual std::optional<DisconnectReason> disconnect_reason() const = 0;
};

/// One rank's end of the control plane. A background thread answers peers, whatever the rank itself is doing.
/// Safe to use from any thread. Every call that waits takes the Fault that ends the wait.
/// A rank that is alone has no thread or socket, so it cannot ask or look up anything, even of itself.
class Control {
 public:
  struct JoinArgs {
    ncclUniqueId id;
    int rank = 0;
    int size = 1;
    Backend backend = Backend::Host;
    Bytes info;                    ///< Whatever the rank wants all others to know.
    const Error* error = nullptr;  ///< Set if the rank has failed already and comes only to tell the others.
  };

  /// Returns when all ranks have arrived. If one cannot join, all get an error that names it.
  Control(const JoinArgs& args, const Settings& settings, const Fault& fault);
  /// Waits for no peer.
  ~Control();

  int rank() const;
  int size() const;
  const Identity& identity(int rank) const;
  const Bytes& info(int rank) const;
  /// Of the interface on which peers reach this rank, with port zero.
  Address address() const;
  /// "rank 3 (node7, pid 811)".
  std::string describe(int rank) const;
  /// "rank 3 (node7, pid 811) has exited or destroyed its communicator".
  std::string describe(int rank, DisconnectReason reason) const;
  /// The same on all ranks and different for each communicator. Reveals nothing of the secret.
  std::uint64_t hash() const;

  /// Collective. Returns every rank's bytes in rank order. A rank that is gone is an ncclRemoteError on all others.
  std::vector<Bytes> all_gather(const Bytes& mine, const Fault& fault);

  /// Takes the place of this rank's next all_gather, which then throws on every peer, naming this rank and `error`.
  /// Call it when failing between collective steps. Returns promptly.
  void abandon(const Error& error) noexcept;
  /// Takes the place of every later all_gather. Peers hear the same as when this is destroyed, which may be much later.
  void leave();
  /// The number of the next all_gather, which ranks agree on.
  std::uint64_t next_round();

  /// Runs on the background thread, so it must not wait for a peer. An Error that it throws reaches the asker.
  using Handler = std::function<Bytes(int from, const Bytes& request)>;
  /// An empty handler removes the present one, and returns once that is no longer running.
  void serve(Topic topic, Handler handler);
  /// Call it once. It waits also while the peer has no handler yet. A peer that is gone is an ncclRemoteError.
  using PendingAnswer = std::function<Bytes(const Fault& fault)>;
  PendingAnswer start_request(int peer, Topic topic, const Bytes& request);
  /// Asks and waits, for a request that is made over and over. Its connection is kept for the next, up to a limit.
  Bytes request_again(int peer, Topic topic, const Bytes& request, const Fault& fault);
  std::unique_ptr<AsyncRpc> open_rpc(int peer);
  /// The same with no connection of its own: other ranks pass it on. It may go unanswered, and never reports a
  /// disconnect.
  std::unique_ptr<AsyncRpc> open_overlay_rpc(int peer);
  /// Whether that takes only one hop. Few ranks are neighbours, and any rank is the neighbour of as few.
  bool is_overlay_neighbour(int peer) const;

  /// Leaves a value under `key` for peers to look up, until withdraw(). Only ranks of this host get the descriptor.
  void publish(const std::string& key, Bytes value, Descriptor descriptor = {});
  void withdraw(const std::string& key);
  struct Published {
    Bytes value;
    Descriptor descriptor;
  };
  /// Waits until `peer` has published `key`, and calls `meanwhile` now and then if that takes long.
  Published look_up(int peer, const std::string& key, const Fault& fault, const std::function<void()>& meanwhile = {});

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tutti
