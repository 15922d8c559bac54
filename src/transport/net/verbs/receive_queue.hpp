// Keeps buffers posted for signal messages, to a rail's shared receive queue or to one queue pair's own.
#pragma once
#include <functional>

#include "transport/net/verbs/signal_buffers.hpp"

namespace tutti {

/// It must outlive the adapter's queue. A sender that finds no buffer posted is made to try again, so their number
/// limits only speed.
class ReceiveQueue {
 public:
  /// Returns an errno, or zero.
  using Post = std::function<int(ibv_recv_wr* request, ibv_recv_wr** refused)>;

  /// For as long as it lives, each buffer takes an entry of `room`, which is the completion queue's.
  ReceiveQueue(ibv_pd* domain, const std::string& adapter, std::size_t depth, std::uint64_t& room, Post post);
  ReceiveQueue(const ReceiveQueue&) = delete;
  ReceiveQueue& operator=(const ReceiveQueue&) = delete;
  ~ReceiveQueue() { room_ += buffers_.size(); }

  void post_all();

  /// A failed completion has no valid opcode, so its id tells whether it was a receive.
  static bool is_receive(const ibv_wc& completion) { return (completion.wr_id & kReceiveBit) != 0; }
  /// Returns the signal message that a receive brought, and posts its buffer again.
  SignalMessage take(const ibv_wc& completion);

 private:
  static constexpr std::uint64_t kReceiveBit = std::uint64_t{1} << 63;
  void post(std::size_t index);

  std::string adapter_;
  SignalBuffers buffers_;
  std::uint64_t& room_;
  Post post_;
};

}  // namespace tutti
