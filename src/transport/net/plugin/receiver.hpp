// The receiving end of a link over a plugin.
#pragma once
#include <deque>
#include <set>

#include "transport/net/plugin/site.hpp"

namespace tutti {

class PluginReceiver final : public Receiver {
 public:
  /// It is in `polled` for as long as it lives.
  PluginReceiver(PluginSite& site, std::set<PluginReceiver*>& polled, const DataHello& hello, Descriptor socket);
  PluginReceiver(const PluginReceiver&) = delete;
  PluginReceiver& operator=(const PluginReceiver&) = delete;
  ~PluginReceiver() override;

  bool may_deliver() const override;
  /// Throws if the plugin has failed, so that a sender who asks hears of it.
  std::uint64_t applied() const override;
  void fence() override;

  /// Returns whether it did anything.
  bool progress();
  void tick();

 private:
  struct Op {
    PluginFrame frame;
    std::span<const std::byte> carried;
    PluginConnection::Payload payload;
  };

  void close_socket();
  void handshake();
  template <class Step>
  bool attempt(const Step& step, std::string& failure);
  bool take_frames();
  void parse(std::span<const std::byte> batch, std::uint64_t slot);
  bool post_payloads();
  PluginConnection::Payload destination_of(const PluginFrame& frame);
  bool apply_landed();
  Error failure() const;

  PluginSite& site_;
  std::set<PluginReceiver*>& polled_;
  int peer_;
  PluginConnection& connection_;
  std::optional<Proxy::Socket> socket_;
  bool has_sent_handles_ = false;
  bool is_ready_ = false;
  bool is_fenced_ = false;
  std::string failure_;  // The first, after which no frames are taken.
  std::string payload_failure_;
  int quiet_ticks_ = 0;  // Since anything arrived, the socket closed, or the plugin failed.

  std::deque<void*> receives_;  // Of batches.
  std::uint64_t slots_posted_ = 0;
  // One for each waiting op whose payload lies in its slot. Other slots take new frames while their payloads travel.
  std::deque<std::uint64_t> held_slots_;
  std::deque<Op> ops_;
  std::size_t ops_posted_ = 0;  // The first few have their payload's receive, if they need one.
  std::size_t payloads_ = 0;    // In flight.
  std::uint64_t applied_;
};

}  // namespace tutti
