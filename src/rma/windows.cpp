#include "rma/windows.hpp"

#include <algorithm>

#include "base/handle_table.hpp"
#include "transport/bootstrap/together.hpp"

namespace tutti {
namespace {

/// What the handle table holds. Only its owner may keep a window alive, since it must end before its Primitives.
struct WindowEntry {
  const Windows* owner;
  std::weak_ptr<Window> window;
};

std::uint64_t mixed(std::uint64_t digest, std::uint64_t value) {
  digest = (digest ^ value) * 0x9e3779b97f4a7c15;
  return digest ^ digest >> 29;
}

}  // namespace

Windows::~Windows() {
  for (const auto& [handle, window] : windows_) handle_table::remove(handle);
}

bool Windows::allow_direct() const {
  return resources_.control.size() > 1 && resources_.memory.place() == Place::Device;
}

ncclWindow_t Windows::add(void* base, std::size_t bytes, WindowUse use, const Fault& fault) {
  Control& control = resources_.control;
  auto window = together(control, [&] {
    Primitives& primitives = primitives_();
    SharedRegion memory = primitives.share(std::make_unique<RmaRegion>(primitives.rma(), base, bytes));
    return std::make_shared<Window>(Window{++added_, use, static_cast<std::byte*>(base), std::move(memory)});
  });
  window->allocation_id = resources_.device.allocation_id(base);
  const bool offers_direct =
      use != WindowUse::OneSided && allow_direct() && window->memory.maps(resources_.topology.neighbours);
  if (std::ranges::all_of(control.all_gather(to_bytes(offers_direct), fault), from_bytes<bool>))
    window->common_bytes = window->memory.least_bytes();
  auto* const handle = static_cast<ncclWindow_t>(handle_table::add(WindowEntry{this, window}));
  const std::lock_guard lock(mutex_);
  windows_[handle] = std::move(window);
  return handle;
}

std::shared_ptr<Window> Windows::find(ncclWindow_t handle) const {
  const std::optional<WindowEntry> entry = handle_table::find<WindowEntry>(handle);
  std::shared_ptr<Window> window = entry && entry->owner == this ? entry->window.lock() : nullptr;
  if (!window)
    fail(ncclInvalidArgument, "win is not a window of this communicator: {}",
         entry && entry->owner != this ? "another one registered it"
                                       : "it has been deregistered, or was never registered");
  return window;
}

std::shared_ptr<Window> Windows::remove(ncclWindow_t handle) {
  std::shared_ptr<Window> window = find(handle);
  forget(handle);
  return window;
}

void Windows::forget(ncclWindow_t handle) {
  handle_table::remove(handle);
  std::unique_lock lock(mutex_);
  const auto released_after_unlocking = windows_.extract(handle);
  lock.unlock();
}

std::optional<RegionInfo> Windows::info_of(const std::byte* start, std::size_t bytes) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [handle, window] : windows_) {
    const RegionInfo& info = window->memory.own()->info();
    if (start >= info.base && start + bytes <= info.base + info.bytes &&
        resources_.device.allocation_id(info.base) == window->allocation_id)
      return info;
  }
  return {};
}

/// The newest, so that all ranks pick the same among windows that overlap. Clients free without deregistering and
/// allocators reuse addresses, so the allocation must still be the registered one.
const Window* Windows::holder(const std::byte* start, std::int64_t bytes) const {
  const Window* newest = nullptr;
  for (const auto& [handle, window] : windows_)
    if (start >= window->base && start + bytes <= window->base + window->common_bytes &&
        (newest == nullptr || window->number > newest->number))
      newest = window.get();
  return newest != nullptr && resources_.device.allocation_id(start) == newest->allocation_id ? newest : nullptr;
}

std::optional<InWindows> Windows::place(const Call& call) const {
  const std::lock_guard lock(mutex_);
  const Kind kind = call.signature.kind;
  // A peer that pulled PreMulSum's input would not know its owner's scalar.
  if (windows_.empty() || call.signature.op == Op::PreMulSum || kind == Kind::Gather || kind == Kind::Scatter)
    return {};
  const int ranks = resources_.control.size();
  // The buffer that only a root has says nothing about the others.
  const Window* const source =
      from_root(kind) ? nullptr : holder(call.send, call.bytes() * (scatters(kind) ? ranks : 1));
  const Window* const target = to_root(kind) ? nullptr : holder(call.recv, call.bytes() * (gathers(kind) ? ranks : 1));
  if ((source == nullptr && !from_root(kind)) || (target == nullptr && !to_root(kind))) return {};

  Placement placement{};
  std::uint64_t digest = mixed(static_cast<std::uint64_t>(kind), call.signature.bytes);
  const auto spread = [&](const Window& window, const std::byte* start, auto& addresses) {
    digest = mixed(mixed(digest, window.number), start - window.base);
    for (int member = 0; member < clique_.clique().ranks; ++member) {
      addresses[member] = window.memory.of(clique_.members[member].rank).data() + (start - window.base);
      placement.address_bits |= reinterpret_cast<std::intptr_t>(addresses[member]);
    }
  };
  if (source != nullptr && reduces(kind)) spread(*source, call.send, placement.inputs);
  if (target != nullptr && kind != Kind::ReduceScatter) spread(*target, call.recv, placement.outputs);
  placement.outputs[clique_.index] = call.recv;
  placement.digest = static_cast<std::uint32_t>(digest >> (64 - DirectMesh::kPlacementBits));
  const auto is_pools = [](const Window* window) { return window != nullptr && window->use == WindowUse::Pool; };
  return InWindows{placement, is_pools(source) || is_pools(target)};
}

}  // namespace tutti
