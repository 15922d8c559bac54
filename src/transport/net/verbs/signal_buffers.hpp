// Registered memory for signal messages.
#pragma once
#include <cstdlib>

#include "transport/net/verbs/library.hpp"
#include "transport/net/verbs/signal_message.hpp"

namespace tutti {

/// They are not from a Device, because the proxy makes them, and pinning through CUDA can wait for a kernel.
class SignalBuffers {
 public:
  SignalBuffers(ibv_pd* domain, const std::string& adapter, std::size_t count);

  std::size_t size() const { return count_; }
  SignalMessage& operator[](std::size_t index) const { return messages_.get()[index]; }
  ibv_sge entry(std::size_t index) const {
    return {reinterpret_cast<std::uintptr_t>(&(*this)[index]), sizeof(SignalMessage), key_->lkey};
  }

 private:
  std::size_t count_;
  std::unique_ptr<SignalMessage, decltype(&std::free)> messages_{nullptr, std::free};
  Owned<ibv_mr> key_;
};

}  // namespace tutti
