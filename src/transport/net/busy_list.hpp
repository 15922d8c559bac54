#pragma once
#include <vector>

#include "transport/net/transport.hpp"

namespace tutti {

/// The senders that hold ops, so that a pass costs nothing for the peers that are idle.
template <class Sender>
class BusyList {
 public:
  void submit(Sender& sender, const ProxyOp& op) {
    if (sender.is_idle()) senders_.push_back(&sender);
    sender.submit(op);
  }

  bool progress() {
    bool active = false;
    for (Sender* sender : senders_) active |= sender->progress();
    std::erase_if(senders_, [](const Sender* sender) { return sender->is_idle(); });
    return active;
  }

 private:
  std::vector<Sender*> senders_;
};

}  // namespace tutti
