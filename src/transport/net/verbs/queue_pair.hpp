// One end of a reliable connection.
#pragma once
#include <vector>

#include "transport/net/verbs/endpoint.hpp"
#include "transport/net/verbs/rail.hpp"
#include "transport/net/verbs/send_budget.hpp"

namespace tutti {

/// An address with the key that opens it: a local key for local memory, a remote key for remote memory.
struct KeyedAddress {
  std::uint64_t address;
  std::uint32_t key;
};

class QueuePair {
 public:
  static constexpr int kDeepest = 256;

  /// Holds up to `depth` requests. Its completions report `owner`. On a basic adapter it has buffers for `receives`
  /// signal messages.
  QueuePair(const Rail& rail, CompletionQueue& completions, int depth, int owner, int receives = 0);
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  const Rail& rail() const { return rail_; }
  Endpoint endpoint() const;
  /// The same with the vendor's options: those that it offers before connect(), and those that were agreed after it.
  Endpoint endpoint_for_peer(const Settings& settings) const;
  std::uint32_t number() const { return pair_->qp_num; }
  void connect(const Endpoint& remote, const Settings& settings);
  /// Once this returns, nothing more that the other end sends is written.
  void stop();

  const SendBudget& budget() const { return budget_; }

  /// These need budget().has_room(), and take effect at the next post().
  void write(KeyedAddress from, KeyedAddress to, std::uint32_t bytes);
  void read(KeyedAddress from, KeyedAddress to, std::uint32_t bytes);
  void send(const SignalMessage& message);

  /// Rings the doorbell once for the batch, which yields one completion. Returns whether there was any.
  bool post();

  static int owner_of(const ibv_wc& completion) { return static_cast<int>(completion.wr_id >> 32); }
  /// Takes a successful completion of this queue pair's.
  void complete(const ibv_wc& completion) { budget_.complete(static_cast<std::uint32_t>(completion.wr_id)); }
  /// On a basic adapter, as ReceiveQueue::take.
  SignalMessage take_signal(const ibv_wc& completion);

 private:
  struct Staged {
    ibv_send_wr request;
    ibv_sge local;
    SignalMessage message;  // Sent inline.
  };
  Staged& stage(ibv_wr_opcode opcode, KeyedAddress local, KeyedAddress remote, std::uint32_t bytes);
  void modify(ibv_qp_attr attributes, int mask);

  const Rail& rail_;
  std::uint64_t id_;  // The owner above bit 32. A batch's last request adds the batch's length.
  SendBudget budget_;
  std::optional<SignalBuffers> send_buffers_;  // These two only on a basic adapter.
  std::optional<ReceiveQueue> receive_queue_;
  Owned<ibv_qp> pair_;
  std::vector<Staged> staged_;
};

}  // namespace tutti
