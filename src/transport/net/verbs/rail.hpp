// One adapter port as one rank uses it.
#pragma once
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "transport/net/verbs/completion_channel.hpp"
#include "transport/net/verbs/discovery.hpp"
#include "transport/net/verbs/receive_queue.hpp"

namespace tutti {

struct CompletionQueue {
  Owned<ibv_cq> queue;
  std::uint64_t size = 0;
  std::uint64_t room = 0;  ///< Entries that no request may yet claim.
};

class Rail {
 public:
  static constexpr int kCompletionsPerPoll = 32;

  Rail(const Adapter& adapter, const Settings& settings);

  const Adapter& adapter() const { return adapter_; }
  const std::string& name() const { return name_; }
  const OpenPort& port() const { return port_; }
  int partition() const { return partition_; }
  ibv_pd* domain() const { return domain_.get(); }

  bool is_up() const { return is_up_ && !is_retired_ && !has_lost_queues_; }
  /// For good, since they cannot be replaced while any queue pair uses them.
  bool has_lost_queues() const { return has_lost_queues_; }
  /// Reads the adapter's events, and brings is_up() up to date. Returns whether the port's connections have been lost.
  bool take_port_failure();
  /// It will not be used again, so its regions are deregistered.
  void retire();
  bool is_retired() const { return is_retired_; }

  /// All of the rank's links share these two, so that one poll serves any number of peers.
  CompletionQueue& completions() { return completions_; }
  ibv_srq* receives() const { return receives_.get(); }
  /// A *basic* adapter has no shared receive queue, and may not send inline either, as mana does not. Each of its queue
  /// pairs has buffers of its own for both.
  bool is_basic() const { return !receives_; }

  /// With as many of the `wanted` entries as the adapter allows.
  CompletionQueue make_completion_queue(int wanted, ibv_comp_channel* channel = nullptr) const;
  /// As Transport::arm.
  bool arm(const NetContext& context) { return is_up() && channel_.arm(completions_.queue.get(), context); }

  /// GPU memory goes through a dma-buf where that works, else through the nvidia-peermem module.
  Owned<ibv_mr> register_memory(const Memory& memory, int optional_access = 0) const;

  void register_region(RegionId region, const Memory& memory) {
    registrations_[region] = register_memory(memory, payload_access_);
  }
  void deregister_region(RegionId region) { registrations_.erase(region); }
  const ibv_mr& registration(RegionId region) const { return *registrations_.at(region); }

  /// Fills the start of `into`, and returns that part.
  std::span<const ibv_wc> poll(const CompletionQueue& from, std::span<ibv_wc> into) const;

  /// As ReceiveQueue::take, unless it is basic.
  SignalMessage take_signal(const ibv_wc& completion) { return receive_queue_.value().take(completion); }

 private:
  void open_queues();

  Adapter adapter_;
  std::string name_;
  OpenPort port_;
  int partition_;  ///< An index into the port's table of keys.
  int payload_access_;
  Owned<ibv_pd> domain_;
  CompletionChannel channel_;
  CompletionQueue completions_;
  std::optional<ReceiveQueue> receive_queue_;
  Owned<ibv_srq> receives_;
  std::map<RegionId, Owned<ibv_mr>> registrations_;
  bool is_up_ = true;
  bool is_retired_ = false;
  bool has_lost_queues_ = false;
};

}  // namespace tutti
