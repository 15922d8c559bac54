#include "rma/device_api/gin_queues.hpp"

#include <bit>
#include <cstring>

#include "base/limits.hpp"

namespace tutti {
namespace {

using Word = std::uint64_t;
using Index = std::uint32_t;

/// As deep as NCCL's, unless that would pin too much memory.
Index queue_slots_for(std::size_t queues) {
  constexpr std::size_t kAllQueues = 32 << 20, kLeast = 16, kMost = 256;
  return static_cast<Index>(std::bit_floor(std::clamp(kAllQueues / sizeof(nccl_abi::GinSlot) / queues, kLeast, kMost)));
}

/// Offsets of arrays that hold all contexts' parts, one after the other.
class Sections {
 protected:
  explicit Sections(const GinShape& shape) : contexts_(shape.contexts) {}
  std::size_t add(std::size_t bytes_per_context) {
    return std::exchange(bytes, round_up(bytes + contexts_ * bytes_per_context, sizeof(nccl_abi::GinSlot)));
  }

 private:
  std::size_t contexts_;

 public:
  std::size_t bytes = 0;
};

struct HostSections : Sections {
  HostSections(const GinShape& shape, std::size_t peers, Index queue_slots)
      : Sections(shape),
        signals(add(shape.signals * sizeof(Word))),
        counters(add(shape.counters * sizeof(Word))),
        consumed(add(peers * sizeof(Index))),
        queues(add(peers * queue_slots * sizeof(nccl_abi::GinSlot))),
        contexts_to_copy(add(sizeof(nccl_abi::GinContext))) {}

  std::size_t signals, counters, consumed, queues, contexts_to_copy;
};

struct DeviceSections : Sections {
  DeviceSections(const GinShape& shape, std::size_t peers)
      : Sections(shape),
        contexts(add(sizeof(nccl_abi::GinContext))),
        signal_shadows(add(shape.signals * sizeof(Word))),
        signal_offsets(add(shape.signals * sizeof(Word))),
        produced(add(2 * peers * sizeof(Index))),
        issued_gets(add(peers * sizeof(Index))),
        visible_gets(add(peers * sizeof(Index))) {}

  std::size_t contexts, signal_shadows, signal_offsets, produced, issued_gets, visible_gets;
};

template <class T>
T* array_at(std::byte* memory, std::size_t offset) {
  return reinterpret_cast<T*>(memory + offset);
}

void check_id(Word id, int count, const char* what) {
  if (id >= static_cast<Word>(count))
    fail(ncclInvalidArgument, "it names {} {}, but the device communicator has {}", what, id, count);
}

}  // namespace

std::size_t GinQueues::device_bytes(const GinShape& shape, int ranks) {
  return DeviceSections(shape, ranks / shape.stride).bytes;
}

GinQueues::GinQueues(RmaContext& rma, RmaProxy& proxy, const Windows& windows, const GinShape& shape,
                     const HeaderRelease& release, std::byte* device_memory)
    : rma_(rma),
      proxy_(proxy),
      windows_(windows),
      shape_(shape),
      peers_(rma.control.size() / shape.stride),
      queue_slots_(queue_slots_for(static_cast<std::size_t>(shape.contexts) * peers_)),
      device_memory_(device_memory),
      host_memory_(rma.control, rma.device, HostSections(shape, peers_, queue_slots_).bytes, Place::Host) {
  lay_out(release);
  // Before any peer learns of it, since a peer's kernel may signal as soon as its own call has returned.
  const Word region = host_memory_.info().number;
  const std::size_t signal_bytes = HostSections(shape, peers_, queue_slots_).counters;
  rma_.staged.server().register_region(region, {host_memory_.data(), signal_bytes}, true);
  try {
    for (const Bytes& theirs : rma_.control.all_gather(to_bytes(region), rma_.fault))
      signal_regions_.push_back(from_bytes<Word>(theirs));
  } catch (...) {
    rma_.staged.server().deregister_region(region);
    throw;
  }
  const auto lock = proxy_.lock();
  proxy_.add(*this);
}

GinQueues::~GinQueues() {
  drain();
  rma_.staged.server().deregister_region(host_memory_.info().number);
  const auto lock = proxy_.lock();
  proxy_.remove(*this);
}

void GinQueues::lay_out(const HeaderRelease& release) {
  const HostSections host(shape_, peers_, queue_slots_);
  const DeviceSections device(shape_, peers_);
  std::byte* const pinned = host_memory_.data();
  counters_ = array_at<Word>(pinned, host.counters);
  for (std::int64_t index = 0; index < shape_.contexts; ++index) {
    const std::size_t first_queue = index * peers_, first_signal = index * shape_.signals;
    const nccl_abi::GinContext context{
        .peers = peers_,
        .queue_slots = queue_slots_,
        .queues = array_at<nccl_abi::GinSlot>(pinned, host.queues) + first_queue * queue_slots_,
        .produced = array_at<Index>(device_memory_, device.produced) + 2 * first_queue,
        .consumed = array_at<Index>(pinned, host.consumed) + first_queue,
        .counters = counters_ + index * shape_.counters,
        .signals = array_at<Word>(pinned, host.signals) + first_signal,
        .signal_offsets = array_at<Word>(device_memory_, device.signal_offsets) + first_signal,
        .last_issued_get = array_at<Index>(device_memory_, device.issued_gets) + first_queue,
        .last_visible_get = array_at<Index>(device_memory_, device.visible_gets) + first_queue};
    std::memcpy(pinned + host.contexts_to_copy + index * release.gin_context_bytes, &context,
                release.gin_context_bytes);
    for (int peer = 0; peer < peers_; ++peer)
      queues_.push_back({.context = static_cast<int>(index),
                         .peer = peer * shape_.stride + rma_.control.rank() % shape_.stride,
                         .slots = context.queues + static_cast<std::size_t>(peer) * queue_slots_,
                         .published = context.consumed + peer,
                         .is_done = std::vector<bool>(queue_slots_)});
  }
  rma_.device.copy(device_memory_ + device.contexts, pinned + host.contexts_to_copy,
                   shape_.contexts * release.gin_context_bytes);
}

std::uint64_t* GinQueues::signal_shadows() const {
  return array_at<Word>(device_memory_, DeviceSections(shape_, peers_).signal_shadows);
}

void GinQueues::drain() {
  const auto is_idle = [this](const Queue& queue) {
    return queue.consumed == queue.taken && load_relaxed(queue.slots[queue.taken % queue_slots_].data()) == 0;
  };
  for (SpinWait spin; !rma_.fault.raised(); spin.should_check_abort()) {
    const auto lock = proxy_.lock();
    if (std::ranges::all_of(queues_, is_idle)) return;
  }
}

bool GinQueues::poll() {
  bool active = false;
  for (Queue& queue : queues_) {
    for (Index most = queue_slots_; most > 0; --most) {
      const std::optional<GinDescriptor> descriptor = take(queue);
      if (!descriptor) break;
      active = true;
      try {
        start(queue, *descriptor);
      } catch (const Error& error) {
        fail(error.code(), "GIN request #{} of {} to rank {} in context {} is bad: {}", queue.taken,
             rma_.control.describe(rma_.control.rank()), queue.peer, queue.context, error.what());
      }
    }
  }
  return active;
}

/// A kernel's wait for a slot does not look at the abort flag, so only room ends it.
void GinQueues::discard() {
  for (Queue& queue : queues_) {
    for (Index most = queue_slots_; most > 0 && take(queue); --most) continue;
    std::atomic_ref(*queue.published).store(queue.consumed = queue.taken, std::memory_order_release);
  }
}

/// The words arrive in any order.
std::optional<GinDescriptor> GinQueues::take(Queue& queue) const {
  nccl_abi::GinSlot& slot = queue.slots[queue.taken % queue_slots_];
  if (load_relaxed(slot.data()) == 0) return {};
  nccl_abi::GinSlot words{};
  const std::size_t count = GinDescriptor::words_after(load_relaxed(slot.data()));
  for (std::size_t word = 0; word < count; ++word)
    if (((words[word] = load_acquire(&slot[word])) & 1) == 0) return {};
  for (std::size_t word = 0; word < count; ++word) store_relaxed(&slot[word], 0);
  ++queue.taken;
  return GinDescriptor(words);
}

void GinQueues::finish(Queue& queue, Index number) const {
  queue.is_done[number % queue_slots_] = true;
  for (; queue.is_done[queue.consumed % queue_slots_]; ++queue.consumed)
    queue.is_done[queue.consumed % queue_slots_] = false;
  // Releases the zeroed slots, the counters and the data of gets.
  std::atomic_ref(*queue.published).store(queue.consumed, std::memory_order_release);
}

void GinQueues::start(Queue& queue, const GinDescriptor& descriptor) {
  using enum GinDescriptor::Flag;
  using Kind = RmaOperation::Kind;
  Word* counter = nullptr;
  if (descriptor.has(kCounter)) {
    check_id(descriptor.counter, shape_.counters, "counter");
    counter = counters_ + static_cast<std::size_t>(queue.context) * shape_.counters + descriptor.counter;
  }
  const auto on_done = [this, &queue, number = queue.taken - 1, counter] {
    if (counter != nullptr) std::atomic_ref(*counter).fetch_add(1, std::memory_order_release);
    finish(queue, number);
  };
  const auto at = [this](const GinDescriptor::Address& address, std::size_t bytes, int rank, const char* role) {
    return RmaOperation::Address{region_at(address, bytes, rank, role).number, address.offset};
  };
  const auto add = [&](RmaOperation::Address word) {
    const Word value = descriptor.has(kSignalIncrement) ? 1 : descriptor.signal_value;
    proxy_.submit(queue.peer, {.kind = Kind::Add, .remote = word, .value = value}, on_done);
  };

  if (descriptor.has(kFlush)) {
    on_done();  // It asks that finished gets be visible, which they are.
  } else if (descriptor.has(kGet)) {
    const std::size_t bytes = descriptor.bytes;
    proxy_.submit(queue.peer,
                  {Kind::Get, at(descriptor.target, bytes, rma_.control.rank(), "target"),
                   at(descriptor.source, bytes, queue.peer, "source"), bytes},
                  on_done);
  } else if (descriptor.has(kWindowSignal)) {
    if (descriptor.source.offset % sizeof(Word) != 0)
      fail(ncclInvalidArgument, "its signal at offset {} is misaligned", descriptor.source.offset);
    add(at(descriptor.source, sizeof(Word), queue.peer, "signal"));
  } else if (!descriptor.has(kPut)) {
    fail(ncclInvalidArgument, "its operation is {:#x}, which Tutti does not know", descriptor.operation);
  } else if (descriptor.has(kSignalIncrement | kSignalAdd)) {
    check_id(descriptor.signal, shape_.signals, "signal");
    start_put(queue, descriptor, [] {});
    const Word signal = static_cast<Word>(queue.context) * shape_.signals + descriptor.signal;
    add({signal_regions_[queue.peer], signal * sizeof(Word)});
  } else {
    start_put(queue, descriptor, on_done);
  }
}

void GinQueues::start_put(const Queue& queue, const GinDescriptor& descriptor, std::function<void()> on_done) {
  const std::size_t bytes = descriptor.bytes;
  if (bytes == 0) return on_done();
  const RegionInfo target = region_at(descriptor.target, bytes, queue.peer, "target");
  RmaOperation put{
      .kind = RmaOperation::Kind::Put, .remote = {target.number, descriptor.target.offset}, .bytes = bytes};
  if (descriptor.has(GinDescriptor::kInline)) {
    if (bytes > sizeof(Word)) fail(ncclInvalidArgument, "its value has {} bytes; the limit is 8", bytes);
    put.kind = RmaOperation::Kind::PutValue;
    put.value = descriptor.inline_value;
    return proxy_.submit(queue.peer, put, std::move(on_done));
  }
  const RegionInfo source = region_at(descriptor.source, bytes, rma_.control.rank(), "source");
  put.local = {source.number, descriptor.source.offset};
  std::optional<RmaProxy::NetRegions> direct;
  if (!rma_.is_neighbour(queue.peer) && source.net_region && target.net_region)
    direct = {*source.net_region, *target.net_region};
  proxy_.submit(queue.peer, put, std::move(on_done), direct);
}

RegionInfo GinQueues::region_at(const GinDescriptor::Address& address, std::size_t bytes, int rank,
                                const char* role) const {
  const std::optional<RegionInfo> region = windows_.info_of(address.window, rank);
  if (!region) fail(ncclInvalidArgument, "its {} is not in a registered window", role);
  if (!lies_within(address.offset, bytes, region->bytes))
    fail(ncclInvalidArgument, "its {} is {} bytes at offset {}, but rank {} has {} bytes in that window", role, bytes,
         address.offset, rank, region->bytes);
  return *region;
}

}  // namespace tutti
