#include "rma/depot.hpp"

#include <cstring>

namespace tutti {
namespace {

using Errand = Order::Errand;

constexpr std::size_t kWord = sizeof(std::uint64_t);

bool is_words(const std::byte* address, std::size_t bytes) {
  return (reinterpret_cast<std::uintptr_t>(address) | bytes) % kWord == 0;
}

}  // namespace

LoadingBay::LoadingBay(Device& device, int ranks)
    : device_(device), memory_(ranks > 1 ? device.allocate(kBytes, Place::Host) : nullptr) {}

Bytes LoadingBay::pick_up(const std::byte* from, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  device_.copy(memory_->data(), from, bytes);
  return {reinterpret_cast<const char*>(memory_->data()), bytes};
}

/// In whole words where it can, since a kernel may be polling packets there.
void LoadingBay::deliver(std::byte* to, std::string_view payload) {
  const std::lock_guard lock(mutex_);
  std::memcpy(memory_->data(), payload.data(), payload.size());
  if (device_.info().backend == Backend::Host && is_words(to, payload.size()))
    device_.start_copy(to, memory_->data(), payload.size());
  else
    device_.copy(to, memory_->data(), payload.size());
}

Depot::Depot(Device& device, int rank, int ranks, Describe describe)
    : device_(device), rank_(rank), describe_(std::move(describe)), bay_(device, ranks) {}

std::uint64_t Depot::admit(std::span<std::byte> memory, bool on_host) {
  const std::lock_guard lock(mutex_);
  admitted_[++admissions_] = {memory, on_host, device_.allocation_id(memory.data())};
  return admissions_;
}

void Depot::dismiss(std::uint64_t region) {
  const std::lock_guard lock(mutex_);
  admitted_.erase(region);
}

Bytes Depot::answer(int from, std::string_view request) {
  const auto order = from_bytes<Order>(request.substr(0, sizeof(Order)));
  const std::string_view payload = request.substr(sizeof order);
  const bool has_payload = order.errand != Errand::Read && order.errand != Errand::Load;
  if (order.errand > Errand::Letter || order.bytes > LoadingBay::kBytes ||
      payload.size() != (has_payload ? order.bytes : 0))
    fail(ncclRemoteError, "{} sent a garbled one-sided request", describe_(from));

  const std::lock_guard lock(mutex_);
  if (order.errand == Errand::Letter) {
    letters_[from].emplace_back(payload);
    return {};
  }
  std::byte* const at = locate(order);
  if (order.errand == Errand::Read) return bay_.pick_up(at, order.bytes);
  if (order.errand == Errand::Load) return to_bytes(load_acquire(reinterpret_cast<std::uint64_t*>(at)));
  if (order.errand == Errand::Store)
    store_release(reinterpret_cast<std::uint64_t*>(at), from_bytes<std::uint64_t>(payload));
  else
    bay_.deliver(at, payload);
  return {};
}

std::byte* Depot::locate(const Order& order) const {
  const auto found = admitted_.find(order.region);
  if (found == admitted_.end() || device_.allocation_id(found->second.memory.data()) != found->second.allocation_id)
    fail(ncclInvalidUsage, "{} has freed or deregistered that memory", describe_(rank_));
  const auto& [memory, on_host, allocation_id] = found->second;
  if (order.offset > memory.size() || order.bytes > memory.size() - order.offset)
    fail(ncclInvalidArgument, "{} bytes at offset {} lie outside memory of {} bytes", order.bytes, order.offset,
         memory.size());
  std::byte* const at = memory.data() + order.offset;
  if ((order.errand == Errand::Load || order.errand == Errand::Store) &&
      (!on_host || order.bytes != kWord || !is_words(at, kWord)))
    fail(ncclInvalidArgument, "offset {} is not a word of host memory", order.offset);
  return at;
}

std::optional<Bytes> Depot::collect(int peer) {
  const std::lock_guard lock(mutex_);
  std::deque<Bytes>& letters = letters_[peer];
  if (letters.empty()) return {};
  Bytes first = std::move(letters.front());
  letters.pop_front();
  return first;
}

}  // namespace tutti
