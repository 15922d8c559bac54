// Lets a completion wake the proxy from a nap.
#pragma once
#include <optional>

#include "transport/net/transport.hpp"
#include "transport/net/verbs/library.hpp"

namespace tutti {

/// Serves one completion queue, which must be destroyed first. It is armed only for a nap, so a busy adapter raises no
/// interrupts. From then on it needs the proxy's lock.
class CompletionChannel {
 public:
  CompletionChannel(ibv_context* context, const std::string& adapter);

  ibv_comp_channel* get() const { return channel_.get(); }
  /// As Transport::arm. A failure costs only the wake-up.
  bool arm(ibv_cq* queue, const NetContext& context);

 private:
  void take_event();

  Owned<ibv_comp_channel> channel_;
  Descriptor unwatched_;  // A duplicate of the channel's, until the first arm().
  std::optional<Proxy::Socket> watched_;
  bool is_armed_ = false;
};

}  // namespace tutti
