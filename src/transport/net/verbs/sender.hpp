// The sending end of a verbs connection.
#pragma once
#include <bitset>
#include <deque>

#include "transport/net/verbs/dialer.hpp"

namespace tutti {

/// A put is RDMA writes, striped over the paths. A signal is a SignalMessage, so that the receiver knows which ops it
/// has.
class VerbsSender final : public Sender {
 public:
  VerbsSender(const NetContext& context, RailGroup& rails, const Dial& dial, PathKnowledge& knowledge,
              SendQueue& queue);

  bool is_open() const override { return dialer_.is_connected(); }
  std::string devices() const override { return dialer_.devices(); }
  void prepare(const Network::Route& route) override { dialer_.find(route.target); }
  bool has_unsent() const override { return !queue_.empty(); }
  bool progress() override;
  void tick() override { dialer_.tick(); }

 private:
  /// An op has landed once each path has completed this many requests.
  using Posted = std::array<std::uint64_t, kMaxPaths>;

  QueuePair& pair(std::size_t path) { return *dialer_.paths()[path].pair; }
  bool post_waiting();
  bool stage_put(const SendQueue::Op& op, const RemoteRegion& target);
  bool stage_signal(const SendQueue::Op& op);
  bool confirm_landed();

  const NetContext& context_;
  SendQueue& queue_;
  VerbsDialer dialer_;

  std::uint64_t next_;              // The op to post.
  std::uint64_t staged_bytes_ = 0;  // Of that op.
  std::deque<Posted> in_flight_;
  std::size_t next_path_ = 0;
  std::bitset<kMaxPaths> carried_data_;  // Since the last signal message.
  std::uint64_t signal_messages_ = 0;
};

}  // namespace tutti
