// The sending end of a link over a plugin.
#pragma once
#include <deque>

#include "transport/net/fixed_reader.hpp"
#include "transport/net/outbound_connection.hpp"
#include "transport/net/plugin/site.hpp"

namespace tutti {

/// What connections to one peer have found out.
struct PluginHistory {
  int attempts = 0;
  bool has_sent = false;
  std::string failure;  ///< The plugin's own.
};

class PluginSender final : public Sender {
 public:
  PluginSender(PluginSite& site, const Dial& dial, PluginHistory& history, SendQueue& queue);
  PluginSender(const PluginSender&) = delete;
  PluginSender& operator=(const PluginSender&) = delete;
  ~PluginSender() override;

  bool is_open() const override;
  std::string devices() const override { return site_.port.name; }
  bool has_unsent() const override { return queue_.has_unreleased(); }
  bool is_stalled() const override { return quiet_ticks_ >= 2; }
  bool progress() override;
  void tick() override;

 private:
  struct Batch {
    void* request;
    std::uint64_t first_op;
  };
  struct Put {
    PluginConnection::Payload payload;
    std::uint64_t op;
  };

  void handshake();
  bool check_connection();
  void fail(const std::string& cause);
  bool is_carried(const SendQueue::Op& op) const;
  bool post_frames();
  bool post_payloads();
  bool release_sent();

  PluginSite& site_;
  PluginHistory& history_;
  SendQueue& queue_;
  std::function<void(Breakage)> on_break_;

  FixedReader<PluginConnection::Handles> handles_;
  FixedReader<PluginReady> ready_;
  std::optional<PluginReady> peer_;
  PluginConnection* connection_ = nullptr;
  Clock::time_point connecting_since_;

  std::uint64_t next_frame_;
  std::uint64_t next_payload_;
  std::uint64_t batches_posted_ = 0;
  std::deque<Batch> batches_;
  std::deque<Put> puts_;
  int quiet_ticks_ = 0;
  OutboundConnection socket_;  // After the set-up it only shows the receiver that this end is still there.
};

}  // namespace tutti
