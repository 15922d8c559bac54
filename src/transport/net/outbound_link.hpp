// The sending end of the link to one peer, which outlives its connections.
#pragma once
#include "transport/net/link_messages.hpp"
#include "transport/net/transport.hpp"

namespace tutti {

/// One rule heals every transport: fence the old connection, ask what was applied, and replay only the rest. A blind
/// replay could overwrite a slot that has been reused, or move a semaphore back. tests/models/replay.pml checks it.
///
/// Each connection has an *epoch*. A LinkQuery with the next epoch is the fence. With the present one it only confirms
/// ops. Used only under the proxy's lock.
class OutboundLink {
 public:
  /// It adds itself to `busy` when it needs calls of progress(). `number` counts the rank's links.
  OutboundLink(const NetContext& context, Transports& transports, int peer, int number,
               std::vector<OutboundLink*>& busy);
  OutboundLink(const OutboundLink&) = delete;
  OutboundLink& operator=(const OutboundLink&) = delete;

  void add_route(const Network::Route& route);
  void submit(const Network::Route& route, const Request& request, RequestRing::Receipt receipt);
  /// Returns whether it did anything. Throws if the link cannot be healed.
  bool progress();
  /// Returns true if it no longer needs calls of progress(), and so must be taken off the list.
  bool settle();
  void tick(Clock::time_point now);

  /// The receiver says that it has lost that connection.
  void on_reset(std::uint64_t epoch);
  /// Whether it has replaced a silent connection since the last call.
  bool take_silence() { return std::exchange(has_replaced_silent_, false); }
  /// As Sender::probe.
  void probe();

  /// Whether the peer has all that was submitted, or has left. Asking makes the link find out soon.
  bool check_delivered();
  bool has_been_used() const { return queue_.end() != 0; }
  LinkHealth health() const;

 private:
  struct Query {
    std::unique_ptr<AsyncRpc> rpc;
    Clock::time_point asked_at;
    bool is_direct;
  };

  void connect();
  void disconnect();
  void on_break(Breakage breakage);
  void make_busy();
  bool needs_report() const;
  void ask(bool directly);
  void collect_report();
  void on_report(const LinkReport& report);
  void resume(std::uint64_t applied);
  void note_recovery();
  void on_peer_gone();
  Error broken() const;

  const NetContext& context_;
  Transports& transports_;
  const int peer_;
  const int number_;
  std::vector<OutboundLink*>& busy_;
  bool is_busy_ = false;

  std::vector<Network::Route> routes_;
  SendQueue queue_;
  std::uint64_t epoch_ = 0;
  std::unique_ptr<Sender> sender_;  // Null from a break until the peer has reported.
  bool is_broken_ = false;          // It has said so, and is about to be destroyed.
  bool fell_silent_ = false;        // The last connection did, and the peer has yet to hear of it.
  bool has_replaced_silent_ = false;
  bool is_on_fallback_ = false;
  bool is_moving_ = false;  // To a better path, once nothing depends on a replay.
  bool peer_is_gone_ = false;
  std::uint64_t first_at_connect_ = 0;
  std::uint64_t released_at_connect_ = 0;

  std::optional<Query> query_;
  bool is_hurried_ = false;
  int refusals_ = 0;         // In a row.
  Clock::duration pause_{};  // Grows while reports bring no news.
  Clock::time_point next_query_;
  Clock::time_point overlay_fails_until_;
  std::uint64_t activity_ = 0;

  std::optional<Breakage> incident_;  // Until an op has got through again.
  int attempts_ = 0;                  // Connections since then, while the peer could be asked.
  Clock::time_point first_attempt_;
  LinkHealth health_;
};

}  // namespace tutti
