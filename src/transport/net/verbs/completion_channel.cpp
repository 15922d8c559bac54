#include "transport/net/verbs/completion_channel.hpp"

#include <fcntl.h>
#include <sys/epoll.h>

#include "base/log.hpp"

namespace tutti {

CompletionChannel::CompletionChannel(ibv_context* context, const std::string& adapter)
    : channel_(own(verbs().create_comp_channel(context), adapter, "create a completion channel")),
      unwatched_(fcntl(channel_->fd, F_DUPFD_CLOEXEC, 0)) {
  if (!unwatched_ || fcntl(channel_->fd, F_SETFL, O_NONBLOCK) != 0)
    fail_errno("cannot watch the completions of {}", adapter);
}

bool CompletionChannel::arm(ibv_cq* queue, const NetContext& context) try {
  if (std::exchange(is_armed_, true)) return false;
  if (!watched_)
    watched_.emplace(context.proxy, std::move(unwatched_), EPOLLIN | EPOLLET, context.fault,
                     [this](std::uint32_t) { take_event(); });
  return ibv_req_notify_cq(queue, 0) == 0;
} catch (const Error& error) {
  log::warn("signals will wait for the proxy's naps to end: {}", error.what());
  return false;
}

void CompletionChannel::take_event() {
  ibv_cq* queue = nullptr;
  for (void* owner = nullptr; verbs().get_cq_event(get(), &queue, &owner) == 0; is_armed_ = false)
    verbs().ack_cq_events(queue, 1);
}

}  // namespace tutti
