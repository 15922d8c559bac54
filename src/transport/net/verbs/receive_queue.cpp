#include "transport/net/verbs/receive_queue.hpp"

#include "base/error.hpp"

namespace tutti {

ReceiveQueue::ReceiveQueue(ibv_pd* domain, const std::string& adapter, std::size_t depth, std::uint64_t& room,
                           Post post)
    : adapter_(adapter), buffers_(domain, adapter, depth), room_(room), post_(std::move(post)) {
  if (room <= depth) fail(ncclSystemError, "the completion queue of {} has no room for another peer", adapter);
  room_ -= depth;
}

void ReceiveQueue::post_all() {
  for (std::size_t index = 0; index < buffers_.size(); ++index) post(index);
}

SignalMessage ReceiveQueue::take(const ibv_wc& completion) {
  const std::size_t index = completion.wr_id & ~kReceiveBit;
  const SignalMessage message = buffers_[index];
  post(index);
  return message;
}

void ReceiveQueue::post(std::size_t index) {
  ibv_sge buffer = buffers_.entry(index);
  ibv_recv_wr request{.wr_id = kReceiveBit | index, .sg_list = &buffer, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  check_verbs(post_(&request, &refused), adapter_, "post a receive");
}

}  // namespace tutti
