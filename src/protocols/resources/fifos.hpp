// A rank's FIFOs to and from the others of its clique, and how its streams drive them.
#pragma once
#include <vector>

#include "backend/launcher.hpp"
#include "protocols/fifo.hpp"

namespace tutti {

class Fifos {
 public:
  /// What each rank holds: a FIFO from each of the others.
  static std::size_t bytes(int ranks) { return (ranks - 1) * sizeof(Fifo); }

  /// How both ends cut a message. Smaller tiles let the receiver start sooner, but each takes a wait.
  static int tile_bytes(std::int64_t message_bytes);

  /// `members` has each rank's zeroed memory. It waits for no peer.
  Fifos(std::vector<Fifo*> members, int rank);

  Fifo& with(int peer, bool sends) const;

  /// Moves a send or receive by the copy engines. They go on after a fault: see Fifo::End::state.
  void copy(const Call& transfer, Launcher& launcher) const;

  /// Ends the waits of this rank's streams, now and for good. Safe from any thread, as is the next.
  void stop() const;
  /// Notes whom a stream is waiting for, as a kernel would.
  void report_waits(const AbortHandle& watch) const;

 private:
  /// Calls `visit(end, peer)` for each end that is this rank's.
  template <class Visit>
  void each_end(const Visit& visit) const;

  std::vector<Fifo*> members_;
  Clique clique_;
};

}  // namespace tutti
