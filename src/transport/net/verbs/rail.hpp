// One adapter port as one rank uses it.
#pragma once
#include <map>
#include <memory>
#include <span>

#include "transport/net/verbs/discovery.hpp"
#include "transport/net/verbs/signal_message.hpp"

namespace tutti {

struct CompletionQueue {
  Owned<ibv_cq> queue;
  std::uint64_t room = 0;  ///< Entries that no request may yet claim.
};

class Rail {
 public:
  static constexpr int kCompletions = 4096;
  static constexpr int kCompletionsPerPoll = 32;

  Rail(const Adapter& adapter, Device& device, const Settings& settings);

  const Adapter& adapter() const { return adapter_; }
  const std::string& name() const { return name_; }
  const OpenPort& port() const { return port_; }
  int partition() const { return partition_; }
  ibv_pd* domain() const { return domain_.get(); }

  bool is_up() const { return is_up_ && !is_retired_; }
  /// Reads the adapter's events, and brings is_up() up to date. Returns whether the port's connections have been lost.
  bool take_port_failure();
  /// It will not be used again, so its regions are deregistered.
  void retire();
  bool is_retired() const { return is_retired_; }

  /// All of the rank's links share these two, so that one poll serves any number of peers.
  CompletionQueue& completions() { return completions_; }
  ibv_srq* receives() const { return receives_.get(); }

  /// With as many of the `wanted` entries as the adapter allows.
  CompletionQueue make_completion_queue(int wanted) const;

  /// GPU memory goes through a dma-buf where that works, else through the nvidia-peermem module.
  Owned<ibv_mr> register_memory(const Memory& memory, int optional_access = 0) const;

  void register_region(RegionId region, const Memory& memory) {
    registrations_[region] = register_memory(memory, payload_access_);
  }
  void deregister_region(RegionId region) { registrations_.erase(region); }
  const ibv_mr& registration(RegionId region) const { return *registrations_.at(region); }

  /// Fills the start of `into`, and returns that part.
  std::span<const ibv_wc> poll(const CompletionQueue& from, std::span<ibv_wc> into) const;

  /// A failed completion has no valid opcode, so its id tells whether it was a receive.
  static bool is_receive(const ibv_wc& completion) { return (completion.wr_id & kReceiveBit) != 0; }

  /// Returns the signal message that a receive brought, and posts its buffer again.
  SignalMessage take_signal(const ibv_wc& completion);

 private:
  static constexpr std::uint64_t kReceiveBit = std::uint64_t{1} << 63;
  SignalMessage* signal_at(std::uint64_t id) const;
  void post_receive(std::uint64_t id);

  Adapter adapter_;
  std::string name_;
  OpenPort port_;
  int partition_;  ///< An index into the port's table of keys.
  int payload_access_;
  Owned<ibv_pd> domain_;
  CompletionQueue completions_;
  std::unique_ptr<Memory> signal_buffers_;
  Owned<ibv_mr> signal_buffers_key_;
  Owned<ibv_srq> receives_;
  std::map<RegionId, Owned<ibv_mr>> registrations_;
  bool is_up_ = true;
  bool is_retired_ = false;
};

}  // namespace tutti
