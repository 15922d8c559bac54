// The small one-sided interface that every transport implements. A transport only makes connections and moves a
// SendQueue's ops over them. Replacing a broken connection, and the replay, are OutboundLink's and InboundLinks' work.
// All of it is used only under the proxy's lock.
#pragma once
#include <functional>
#include <string>
#include <vector>

#include "transport/net/peer_info.hpp"
#include "transport/net/proxy.hpp"
#include "transport/net/send_queue.hpp"

namespace tutti {

/// What a transport needs of the rank that it serves.
struct NetContext {
  Control& control;
  const Settings& settings;
  Fault& fault;
  Proxy& proxy;
  Regions& regions;
  const std::vector<NetworkInfo>& infos;
  const std::string& interface;  ///< The one that sockets use.

  /// "the link from rank 0 (node1, pid 7) to rank 8 (node2, pid 9)".
  std::string describe_link(int peer) const;
  /// Names the peer and the local `device`.
  Error link_error(int peer, std::string_view device, std::string_view cause) const;
};

struct Breakage {
  std::string device;  ///< The local one.
  std::string cause;
  bool fell_silent = false;  ///< It was open, and then the other host stopped answering.
};

/// What a new connection is for.
struct Dial {
  int peer;
  DataHello hello;
  /// Call it once the connection is of no more use. Its Sender is destroyed later, not by this.
  std::function<void(Breakage)> on_break;
  int keepalive_seconds = 1;
};

/// For a rank's link number `link`. Its first links are its collectives', and an all-to-all adds one for every rank. If
/// all were probed each second, an idle host of a large job would do little else.
constexpr int keepalive_seconds_of(int link) {
  constexpr int kLinksASecond = 32, kLongest = 15;
  return std::min(1 + link / kLinksASecond, kLongest);
}

/// The sending end of one connection. It starts at its queue's first op, and reads no source once it is destroyed.
class Sender {
 public:
  virtual ~Sender() = default;

  virtual bool is_open() const = 0;
  /// For messages: the local devices that it uses.
  virtual std::string devices() const = 0;
  /// Says that ops will come for `route`.
  virtual void prepare(const Network::Route& /*route*/) {}
  /// Whether progress() has work to do, now or once a wait has ended.
  virtual bool has_unsent() const = 0;
  /// Whether data is waiting for the network to take it.
  virtual bool has_backlog() const { return has_unsent(); }
  /// Whether it has waited so long that the peer may have left. For a transport that cannot see that itself.
  virtual bool is_stalled() const { return false; }
  /// Sends ops in order, so that a signal never overtakes the puts before it, and releases or confirms them. Returns
  /// whether it did anything.
  virtual bool progress() = 0;
  /// Runs ten times a second, for time limits.
  virtual void tick() = 0;
  /// Another connection has fallen silent, so find out by the next ticks whether this one has.
  virtual void probe() {}
};

/// The receiving end of one connection.
class Receiver {
 public:
  virtual ~Receiver() = default;

  /// Whether something may still land. It must turn false soon after the peer has left.
  virtual bool may_deliver() const = 0;
  /// The number of the op after the last that is known to be complete. No signal of a later op has been set.
  virtual std::uint64_t applied() const = 0;
  /// After this the connection writes nothing more, and applied() is final.
  virtual void fence() = 0;
  /// `callback` runs if the connection ends by an error of which the sender may know nothing.
  virtual void call_on_reset(const std::function<void()>& /*callback*/) {}
  /// Takes a further socket of a connection that has several.
  virtual void add_stream(const DataHello& /*hello*/, Descriptor /*socket*/) {}
};

class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  /// These two never change, and need no lock.
  virtual std::string describe() const = 0;
  virtual Place payload_place() const { return Place::Host; }

  /// For a transport that must prepare the memory that NetContext::regions lists.
  virtual void register_region(RegionId /*region*/, const Memory& /*memory*/) {}
  virtual void deregister_region(RegionId /*region*/) {}

  /// Collective, for what needs the peers' transports. It runs once, without the lock, before any region is registered.
  virtual void finish_opening() {}

  /// Starts connecting. Null if no path to the peer is left, so that TCP takes over.
  virtual std::unique_ptr<Sender> connect(const Dial& dial, SendQueue& queue) = 0;
  /// Takes a connection that a peer made, and on which it has shown the secret.
  virtual std::unique_ptr<Receiver> accept(const DataHello& hello, Descriptor socket) = 0;
  /// Whether connect() would now do better than it last did. Asked ten times a second while a link is in use.
  virtual bool has_better_path(int /*peer*/, bool /*is_on_fallback*/) { return false; }

  /// For work that belongs to no one connection. Returns whether it did anything.
  virtual bool progress() { return false; }
  virtual void tick() {}
  /// Before the proxy naps: sees to it that what arrives will wake it. Returns true if that was not so already, since
  /// something may have come just before. It must not throw.
  virtual bool arm() { return false; }
};

/// A rank's transports, by DataHello::Use.
struct Transports {
  std::unique_ptr<Transport> chosen;
  std::unique_ptr<Transport> fallback;  ///< TCP. Null if that is the chosen one.
};

}  // namespace tutti
