#include "transport/net/verbs/rail.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/error.hpp"

namespace tutti {
namespace {

constexpr int kReceives = 512;
constexpr int kCompletions = 4096;
constexpr int kCompletionsIfBasic = 65536;  // Each peer's receives take entries.

constexpr int kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
/// IBV_ACCESS_RELAXED_ORDERING, which older headers lack and older adapters ignore. It is safe for payloads, since a
/// signal is a completion, and that still follows all earlier data. The GPU flush's own buffer must not have it.
constexpr int kRelaxedOrdering = 1 << 20;

int required_partition(const OpenPort& port, const Adapter& adapter, const Settings& settings) {
  if (const auto index = find_partition(port, adapter, settings)) return *index;
  fail(ncclSystemError, "the partition has disappeared from {}", label(adapter));
}

}  // namespace

Rail::Rail(const Adapter& adapter, const Settings& settings)
    : adapter_(adapter),
      name_(label(adapter)),
      port_(open_port(adapter)),
      partition_(required_partition(port_, adapter, settings)),
      payload_access_(settings.ib_relaxed_ordering ? kRelaxedOrdering : 0),
      domain_(own(verbs().alloc_pd(port_.context.get()), name_, "allocate a protection domain")),
      channel_(port_.context.get(), name_) {
  open_queues();
  if (fcntl(port_.context->async_fd, F_SETFL, O_NONBLOCK) != 0) fail_errno("cannot read the events of {}", name_);
}

void Rail::open_queues() {
  const int depth = std::min({kReceives, port_.limits.max_srq_wr, port_.limits.max_cqe / 2});
  ibv_srq_init_attr attributes{.attr = {.max_wr = static_cast<std::uint32_t>(depth), .max_sge = 1}};
  if (depth > 0) {
    ibv_srq* const made = verbs().create_srq(domain(), &attributes);
    // The kernel's driver may have what the installed provider lacks.
    if (made != nullptr || (errno != EOPNOTSUPP && errno != ENOSYS))
      receives_ = own(made, name_, "create a shared receive queue");
  }
  completions_ = make_completion_queue(is_basic() ? kCompletionsIfBasic : kCompletions, channel_.get());
  if (is_basic()) return;
  const auto post = [this](ibv_recv_wr* request, ibv_recv_wr** refused) {
    return ibv_post_srq_recv(receives(), request, refused);
  };
  receive_queue_.emplace(domain(), name_, depth, completions_.room, post).post_all();
}

bool Rail::take_port_failure() {
  bool has_failed = false;
  bool has_changed = !is_up_;
  for (ibv_async_event event{}; verbs().get_async_event(port_.context.get(), &event) == 0;) {
    const ibv_event_type type = event.event_type;
    // None of these need bring a completion, so nothing else would end the wait for one.
    const bool loses_queues = type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR;
    has_lost_queues_ |= loses_queues;
    has_failed |= loses_queues || type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_QP_FATAL ||
                  (type == IBV_EVENT_PORT_ERR && event.element.port_num == adapter_.port);
    has_changed |= type == IBV_EVENT_GID_CHANGE || type == IBV_EVENT_LID_CHANGE;
    verbs().ack_async_event(&event);
  }
  if (has_failed || has_changed) {
    const bool was_up = std::exchange(is_up_, refresh_port(port_, adapter_));
    has_failed |= was_up && !is_up_;
  }
  return has_failed;
}

void Rail::retire() {
  is_retired_ = true;
  registrations_.clear();
}

CompletionQueue Rail::make_completion_queue(int wanted, ibv_comp_channel* channel) const {
  const int entries = std::min(wanted, port_.limits.max_cqe);
  return {own(verbs().create_cq(port_.context.get(), entries, nullptr, channel, 0), name_, "create a completion queue"),
          static_cast<std::uint64_t>(entries), static_cast<std::uint64_t>(entries)};
}

Owned<ibv_mr> Rail::register_memory(const Memory& memory, int optional_access) const {
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  const int access = kAccess | optional_access;
  ibv_mr* key = nullptr;
  if (const Descriptor buffer = memory.dma_buf(); buffer && verbs().reg_dmabuf_mr != nullptr)
    key = verbs().reg_dmabuf_mr(domain(), 0, memory.size(), address, buffer.get(), access);
  if (key == nullptr && optional_access != 0 && verbs().reg_mr_iova2 != nullptr)
    key = verbs().reg_mr_iova2(domain(), memory.data(), memory.size(), address, access);
  const std::string attempt = text("register {} bytes of {} memory", memory.size(), memory.on_gpu() ? "GPU" : "host");
  return own(key != nullptr ? key : verbs().reg_mr(domain(), memory.data(), memory.size(), kAccess), name_, attempt);
}

std::span<const ibv_wc> Rail::poll(const CompletionQueue& from, std::span<ibv_wc> into) const {
  const int count = ibv_poll_cq(from.queue.get(), static_cast<int>(into.size()), into.data());
  if (count < 0) fail(ncclSystemError, "cannot poll a completion queue on {}", name_);
  return into.first(count);
}

}  // namespace tutti
