#include "rma/windows.hpp"

#include <algorithm>

#include "base/handle_table.hpp"
#include "base/log.hpp"
#include "transport/bootstrap/together.hpp"
#include "transport/memory/multimem.hpp"

namespace tutti {
namespace {

/// What the handle table holds. Only its owner may keep a window alive, since it must end before its Primitives.
struct WindowEntry {
  const Windows* owner;
  std::weak_ptr<Window> window;
  LsaView view;
};

std::uint64_t mixed(std::uint64_t digest, std::uint64_t value) {
  digest = (digest ^ value) * 0x9e3779b97f4a7c15;
  return digest ^ digest >> 29;
}

void report_obstacle(const Window& window, bool aloud) {
  if (window.obstacle.empty()) return;
  const std::string message = text("kernels will get null pointers from a window: {}", window.obstacle);
  aloud ? log::alert_once(message) : log::info("{}", message);
}

}  // namespace

void LsaView::check_mapped() const {
  if (base == nullptr) fail(ncclInvalidUsage, "kernels cannot reach the window by pointers: {}", obstacle);
}

std::byte* LsaView::address(int member, std::size_t offset) const {
  check_mapped();
  if (offset >= bytes) fail(ncclInvalidArgument, "offset is {}, but the window has {} bytes", offset, bytes);
  return base + member * stride + offset;
}

std::byte* LsaView::multimem_address(std::size_t offset) const {
  if (multimem == nullptr) return nullptr;
  if (offset >= bytes) fail(ncclInvalidArgument, "offset is {}, but the window has {} bytes", offset, bytes);
  return multimem + offset;
}

LsaView lsa_view_of(ncclWindow_t handle) {
  std::optional<WindowEntry> entry = handle_table::find<WindowEntry>(handle);
  if (!entry) fail(ncclInvalidArgument, "window has been deregistered, or was never registered");
  return std::move(entry->view);
}

Windows::~Windows() {
  for (const auto& [handle, window] : windows_) handle_table::remove(handle);
}

bool Windows::allow_direct() const {
  return resources_.control.size() > 1 && resources_.memory.place() == Place::Device;
}

ncclWindow_t Windows::add(void* base, std::size_t bytes, WindowUse use, const Fault& fault) {
  Control& control = resources_.control;
  const auto window = std::make_shared<Window>(Window{++added_, use, static_cast<std::byte*>(base)});
  std::string& obstacle = window->obstacle;
  ncclWindow_t handle = together(control, [&] {
    Primitives& primitives = primitives_();
    window->memory = primitives.share(std::make_unique<RmaRegion>(primitives.rma(), base, bytes),
                                      [&](const SharedRegion& all) { window->flat = map_flat(all, fault, obstacle); });
    primitives.prepare_puts_to(window->memory);
    window->multicast = bind_multicast(*window, fault);
    return directory_.add(window->number, {window->base, bytes}, window->flat, multimem_of(*window));
  });
  window->allocation_id = resources_.device.allocation_id(base);
  const bool offers_direct =
      use != WindowUse::OneSided && allow_direct() && window->memory.maps(resources_.topology.neighbours);
  try {
    if (std::ranges::all_of(control.all_gather(to_bytes(offers_direct), fault), from_bytes<bool>))
      window->common_bytes = window->memory.least_bytes();
  } catch (...) {
    directory_.remove(handle);
    throw;
  }
  std::byte* const multimem = multimem_of(*window) == window->multicast.address ? window->multicast.address : nullptr;
  handle_table::add_at(
      handle, WindowEntry{this, window, {team_, window->flat.base, window->flat.stride, bytes, obstacle, multimem}});
  const std::lock_guard lock(mutex_);
  by_number_[window->number] = window.get();
  windows_[handle] = window;
  report_obstacle(*window, expects_kernels_);
  return handle;
}

void Windows::expect_kernels() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(expects_kernels_, true)) return;
  for (const auto& [handle, window] : windows_) report_obstacle(*window, true);
}

FlatSpace::Mapping Windows::map_flat(const SharedRegion& memory, const Fault& fault, std::string& obstacle) {
  if (team_.size == 1) return {.base = memory.own()->data()};
  std::vector<FlatSpace::Part> parts;
  for (int rank = team_.first_rank(); rank < team_.first_rank() + team_.size; ++rank) {
    const RegionInfo& info = memory.of(rank).info();
    if (!team_.has_peer_access)
      obstacle = "the GPUs have no peer access";
    else if (info.allocation_bytes == 0)
      obstacle = text("rank {}'s part does not lie within one allocation of ncclMemAlloc or cuMemCreate", rank);
    else if (resources_.is_domain_peer(rank) && !info.reaches_domain)
      obstacle = text("rank {}'s part has no fabric handle. Take it from ncclMemAlloc", rank);
    if (!obstacle.empty()) return {};
    parts.push_back({memory.of(rank).fetch_handle(resources_.control, fault), info.allocation_bytes, info.offset});
  }
  try {
    return flat_space_.map(parts);
  } catch (const Error& error) {
    obstacle = error.what();
    return {};
  }
}

Multicast::Binding Windows::bind_multicast(const Window& window, const Fault& fault) {
  if (!resources_.multicast) return {};
  Multicast::Binding binding = resources_.multicast->bind(window.memory.own()->info(), fault);
  if (binding.address != nullptr || team_.world.rank != 0) return binding;
  if (team_.multimem != nullptr)
    log::alert_once(text("a window has no multimem pointer, and kernels that use one will fail: {}", binding.obstacle));
  else
    log::warn("a window will do without multicast: {}", binding.obstacle);
  return binding;
}

std::byte* Windows::multimem_of(const Window& window) const {
  if (team_.multimem == nullptr) return nullptr;
  std::byte* const address = window.multicast.address;
  const bool can_be_named = address != nullptr && (address - team_.multimem) % nccl_abi::kMultimemUnit == 0;
  return can_be_named ? address : resources_.multicast->end();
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

void Windows::invalidate(ncclWindow_t handle) {
  find(handle);
  handle_table::remove(handle);
}

void Windows::forget(ncclWindow_t handle) {
  std::unique_lock lock(mutex_);
  const auto forgotten = windows_.extract(handle);
  if (!forgotten) return;
  by_number_.erase(forgotten.mapped()->number);
  lock.unlock();
  handle_table::remove(handle);
  directory_.remove(handle);
}

std::optional<RegionInfo> Windows::info_of(std::uint64_t number, int rank) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_number_.find(number);
  return found != by_number_.end() ? std::optional(found->second->memory.of(rank).info()) : std::nullopt;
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
  const Window* const source = from_root(kind) ? nullptr : holder(call.send, call.bytes() * input_shards(kind, ranks));
  const Window* const target = to_root(kind) ? nullptr : holder(call.recv, call.bytes() * output_shards(kind, ranks));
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
  bool in_multicast = true;
  const auto multicast_address = [&](const Window& window, const std::byte* start) {
    std::byte* const address =
        window.multicast.address == nullptr ? nullptr : window.multicast.address + (start - window.base);
    in_multicast &= address != nullptr && reinterpret_cast<std::uintptr_t>(address) % Multimem::kAlignment == 0;
    return address;
  };
  if (source != nullptr && reduces(kind)) placement.all_inputs = multicast_address(*source, call.send);
  if (target != nullptr && kind != Kind::ReduceScatter) placement.all_outputs = multicast_address(*target, call.recv);
  placement.digest = static_cast<std::uint32_t>(digest >> (64 - DirectMesh::kPlacementBits));
  const auto is_pools = [](const Window* window) { return window != nullptr && window->use == WindowUse::Pool; };
  return InWindows{placement, is_pools(source) || is_pools(target), in_multicast};
}

}  // namespace tutti
