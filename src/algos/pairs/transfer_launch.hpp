// Turns sends and receives into launches.
#pragma once
#include <vector>

#include "algos/plan.hpp"
#include "protocols/resources/connections.hpp"

namespace tutti {

std::vector<Call> calls_of(std::span<const PlannedCall> calls);

/// Pairs each send to `rank` itself with its receive, as copies. Throws if they do not match.
std::vector<Call> copies_to_self(std::span<const Call> transfers, int rank);

/// Does whatever can fail or wait, so that a TransferLaunch cannot stop half way.
void connect_transfers(Connections& connections, std::span<const Call> transfers, RingSet set);

/// Transfers that make progress together.
class TransferLaunch {
 public:
  /// Empty, for transfers that are part of a collective.
  TransferLaunch(const Connections& connections, int max_blocks);
  /// Sends and receives through the pairs' rings. The program's own are logged.
  TransferLaunch(const Connections& connections, std::span<const Call> transfers, RingSet set, int max_blocks = 0);

  /// Transfers through one ring must be added one after another. A piece size of zero stands for the ring's own.
  void add(const P2pQueue& ring, Transfer transfer);
  void add_copy(std::byte* to, const std::byte* from, std::int64_t bytes);
  /// Logs the collective that the transfers make up.
  void log(const Signature& collective);

  bool empty() const { return queues_.empty(); }

  void launch(Launcher& launcher);

  /// The same in two steps, between which the caller launches collectives. With `keeps_moving`, a block on
  /// another stream moves the transfers meanwhile.
  void start(Launcher& launcher, bool keeps_moving);
  void finish(Launcher& launcher);

 private:
  /// Sends to one peer, or receives from one.
  void add_one_way(std::span<const Call* const> calls, RingSet set);
  /// Those of the last queue's transfers that take the pair's FIFO.
  void add_fifo_queue();
  void lay_out(Launcher& launcher);
  void upload(std::span<const std::byte> bytes, std::byte* to, Launcher& launcher) const;
  TransferArguments arguments_for(Pass pass) const;
  void launch_pass(Pass pass, Launcher& launcher) const;
  Kernel kernel() const;

  const Connections& connections_;
  int max_blocks_;
  std::vector<P2pQueue> queues_;
  std::vector<Transfer> transfers_;
  Blocks blocks_;
  TransferArguments arguments_;
  std::unique_ptr<TransferArguments> beside_;
};

}  // namespace tutti
