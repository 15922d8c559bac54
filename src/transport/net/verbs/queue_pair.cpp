#include "transport/net/verbs/queue_pair.hpp"

#include <algorithm>

namespace tutti {
namespace {

constexpr std::uint8_t kRetryUntilReceivePosted = 7;
constexpr std::uint8_t kRetryAfter60Microseconds = 5;

int allowed_depth(const Rail& rail, int depth) { return std::min(depth, rail.port().limits.max_qp_wr); }

}  // namespace

QueuePair::QueuePair(const Rail& rail, CompletionQueue& completions, int depth, int owner, int receives)
    : rail_(rail), id_(static_cast<std::uint64_t>(owner) << 32), budget_(allowed_depth(rail, depth), completions.room) {
  depth = allowed_depth(rail, depth);
  receives = allowed_depth(rail, receives);
  ibv_qp_init_attr attributes{.send_cq = completions.queue.get(),
                              .recv_cq = completions.queue.get(),
                              .srq = rail.receives(),
                              .cap = {.max_send_wr = static_cast<std::uint32_t>(depth),
                                      .max_send_sge = 1,
                                      .max_inline_data = sizeof(SignalMessage)},
                              .qp_type = IBV_QPT_RC};
  if (rail.is_basic()) {
    attributes.cap.max_recv_wr = std::max(receives, 1);
    attributes.cap.max_recv_sge = 1;
    attributes.cap.max_inline_data = 0;
    send_buffers_.emplace(rail.domain(), rail.name(), depth);
    const auto post = [this](ibv_recv_wr* request, ibv_recv_wr** refused) {
      return ibv_post_recv(pair_.get(), request, refused);
    };
    if (receives > 0) receive_queue_.emplace(rail.domain(), rail.name(), receives, completions.room, post);
  }
  pair_ = own(verbs().create_qp(rail.domain(), &attributes), rail.name(), "create a queue pair");
  modify({.qp_state = IBV_QPS_INIT,
          .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
          .pkey_index = static_cast<std::uint16_t>(rail.partition()),
          .port_num = static_cast<std::uint8_t>(rail.adapter().port)},
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  if (receive_queue_) receive_queue_->post_all();
}

Endpoint QueuePair::endpoint() const {
  const ibv_port_attr& port = rail_.port().attributes;
  return {rail_.adapter().gid.bytes, pair_->qp_num, port.lid, static_cast<std::uint16_t>(port.active_mtu)};
}

Endpoint QueuePair::endpoint_for_peer(const Settings& settings) const {
  Endpoint own = endpoint();
  if (settings.ib_ece && verbs().query_ece != nullptr && verbs().query_ece(pair_.get(), &own.ece) != 0) own.ece = {};
  return own;
}

void QueuePair::connect(const Endpoint& remote, const Settings& settings) {
  // An adapter that refuses the peer's options goes without them.
  if (VendorOptions theirs = remote.ece; settings.ib_ece && theirs.vendor != 0 && verbs().set_ece != nullptr)
    verbs().set_ece(pair_.get(), &theirs);
  modify(
      {.qp_state = IBV_QPS_RTR,
       .path_mtu = static_cast<ibv_mtu>(std::min(remote.mtu, endpoint().mtu)),
       .dest_qp_num = remote.queue_pair,
       .ah_attr = path_to(remote, rail_.adapter(), rail_.port().attributes, settings),
       .max_dest_rd_atomic = 1,
       .min_rnr_timer = kRetryAfter60Microseconds},
      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  modify({.qp_state = IBV_QPS_RTS,
          .max_rd_atomic = 1,
          .timeout = static_cast<std::uint8_t>(settings.ib_timeout),
          .retry_cnt = static_cast<std::uint8_t>(settings.ib_retry_count),
          .rnr_retry = kRetryUntilReceivePosted},
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

// A failure means that the adapter is dead, or that the pair has stopped already.
void QueuePair::stop() {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
  verbs().modify_qp(pair_.get(), &attributes, IBV_QP_STATE);
}

void QueuePair::modify(ibv_qp_attr attributes, int mask) {
  check_verbs(verbs().modify_qp(pair_.get(), &attributes, mask | IBV_QP_STATE), rail_.name(), "connect a queue pair");
}

void QueuePair::write(KeyedAddress from, KeyedAddress to, std::uint32_t bytes) {
  stage(IBV_WR_RDMA_WRITE, from, to, bytes);
}

void QueuePair::read(KeyedAddress from, KeyedAddress to, std::uint32_t bytes) {
  stage(IBV_WR_RDMA_READ, to, from, bytes);
}

void QueuePair::send(const SignalMessage& message) {
  const std::uint64_t number = budget_.posted();
  Staged& staged = stage(IBV_WR_SEND, {}, {}, sizeof message);
  if (send_buffers_) {
    const std::size_t index = number % send_buffers_->size();  // The budget says that its last request is complete.
    (*send_buffers_)[index] = message;
    staged.local = send_buffers_->entry(index);
  } else {
    staged.request.send_flags = IBV_SEND_INLINE;
    staged.message = message;
  }
}

SignalMessage QueuePair::take_signal(const ibv_wc& completion) {
  // A pair that has failed would only flush the buffer again.
  return completion.status == IBV_WC_SUCCESS ? receive_queue_.value().take(completion) : SignalMessage{};
}

QueuePair::Staged& QueuePair::stage(ibv_wr_opcode opcode, KeyedAddress local, KeyedAddress remote,
                                    std::uint32_t bytes) {
  budget_.post();
  return staged_.emplace_back(
      Staged{.request = {.wr_id = id_, .num_sge = 1, .opcode = opcode, .wr = {.rdma = {remote.address, remote.key}}},
             .local = {local.address, bytes, local.key}});
}

bool QueuePair::post() {
  if (staged_.empty()) return false;
  staged_.back().request.wr_id += staged_.size();
  staged_.back().request.send_flags |= IBV_SEND_SIGNALED;
  // Only now have the requests stopped moving, so that they can point into each other.
  ibv_send_wr* first = nullptr;
  for (auto staged = staged_.rbegin(); staged != staged_.rend(); ++staged) {
    if ((staged->request.send_flags & IBV_SEND_INLINE) != 0)
      staged->local.addr = reinterpret_cast<std::uintptr_t>(&staged->message);
    staged->request.sg_list = &staged->local;
    staged->request.next = std::exchange(first, &staged->request);
  }
  ibv_send_wr* refused = nullptr;
  const int error = ibv_post_send(pair_.get(), first, &refused);
  staged_.clear();
  check_verbs(error, rail_.name(), "post a request");
  return true;
}

}  // namespace tutti
