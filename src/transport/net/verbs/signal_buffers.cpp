#include "transport/net/verbs/signal_buffers.hpp"

#include <unistd.h>

#include <new>
#include <tutti/portable.hpp>

namespace tutti {

SignalBuffers::SignalBuffers(ibv_pd* domain, const std::string& adapter, std::size_t count) : count_(count) {
  // Whole pages, since on older kernels a forked child loses every page that is registered.
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t bytes = round_up(count * sizeof(SignalMessage), page);
  messages_.reset(static_cast<SignalMessage*>(std::aligned_alloc(page, bytes)));
  if (!messages_) throw std::bad_alloc();
  std::uninitialized_value_construct_n(messages_.get(), count);
  key_ =
      own(verbs().reg_mr(domain, messages_.get(), bytes, IBV_ACCESS_LOCAL_WRITE), adapter, "register signal buffers");
}

}  // namespace tutti
