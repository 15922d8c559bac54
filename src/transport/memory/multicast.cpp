#include "transport/memory/multicast.hpp"

#include <algorithm>
#include <set>

#include "base/log.hpp"
#include "transport/bootstrap/together.hpp"
#include "transport/memory/multicast_probe.hpp"
#include "transport/topology/topology.hpp"

namespace tutti {
namespace {

constexpr const char* kKey = "multicast";

/// Sets `obstacle` if the GPUs of any team rule multicast out.
MulticastShape shape_of(const Control& control, int team_size, std::string& obstacle) {
  MulticastShape shape{team_size, SIZE_MAX, false};
  std::set<std::pair<int, std::array<char, 16>>> gpus;
  for (int rank = 0; rank < control.size(); ++rank) {
    const DeviceInfo gpu = info_of(control, rank).device;
    if (gpu.multicast_bytes == 0 && obstacle.empty()) obstacle = text("rank {}'s device does not support it", rank);
    if (!gpus.emplace(rank / team_size, gpu.uuid).second && obstacle.empty()) obstacle = "some ranks share a GPU";
    shape.bytes = std::min(shape.bytes, gpu.multicast_bytes);
    shape.spans_hosts |= control.identity(rank).host != control.identity(rank - rank % team_size).host;
  }
  return shape;
}

}  // namespace

std::unique_ptr<Multicast> Multicast::open(Control& control, Device& device, int team_size, std::size_t inbox_bytes,
                                           const Fault& fault) {
  std::string obstacle;
  auto multicast = std::make_unique<Multicast>(control, shape_of(control, team_size, obstacle));
  if (!obstacle.empty()) {
    if (control.rank() == 0) log::warn("there will be no multicast: {}", obstacle);
    return nullptr;
  }
  obstacle = multicast->connect(device, fault);
  if (obstacle.empty()) obstacle = multicast->probe(device, inbox_bytes, fault);
  if (obstacle.empty()) return multicast;
  if (control.rank() == 0)
    log::alert_once(
        text("{}. The communicator will do without multicast. Check the Fabric Manager's log, and that the job has "
             "not used up the switches' multicast objects: each communicator takes one",
             obstacle));
  return nullptr;
}

std::string Multicast::connect(Device& device, const Fault& fault) {
  const int first = control_.rank() - control_.rank() % shape_.members;
  std::string trouble = first_trouble(control_, fault, [&] {
    device.load(multicast_module);
    if (control_.rank() != first) return;
    object_ = device.open_multicast(shape_, {});
    MemoryHandle shared = object_->share();
    if (shape_.spans_hosts) return publish_handle(control_, kKey, {}, std::get<FabricHandle>(shared));
    publish_handle(control_, kKey, std::get<Descriptor>(std::move(shared)), {});
  });
  if (trouble.empty())
    trouble = first_trouble(control_, fault, [&] {
      if (!object_) object_ = device.open_multicast(shape_, look_up_handle(control_, first, kKey, fault));
      object_->join();
    });
  control_.withdraw(kKey);
  return trouble.empty() ? first_trouble(control_, fault, [&] { base_ = object_->map(); }) : trouble;
}

std::string Multicast::probe(Device& device, std::size_t inbox_bytes, const Fault& fault) {
  std::string trouble = first_trouble(control_, fault, [&] {
    const std::size_t bytes = std::max(inbox_bytes, MulticastProbe::bytes(shape_.members));
    inboxes_ = std::make_unique<Region>(control_, device, round_up(bytes, object_->page_bytes()), Place::Device);
  });
  if (!trouble.empty()) return trouble;
  bound_inboxes_ = bind(inboxes_->info(), fault);
  if (bound_inboxes_.address == nullptr) return bound_inboxes_.obstacle;

  const MulticastProbe::Arguments arguments{own_inboxes(), all_inboxes(), control_.rank() % shape_.members,
                                            shape_.members};
  MulticastProbe::write_terms(device, arguments);
  control_.all_gather({}, fault);
  device.run(multicast_probe_kernel, &arguments, 1);
  control_.all_gather({}, fault);
  return first_trouble(control_, fault, [&] { MulticastProbe::check(device, arguments); });
}

/// Whole pages are bound, so the parts must start equally far into theirs.
Multicast::Binding Multicast::bind(const RegionInfo& own, const Fault& fault) {
  struct Extent {
    std::size_t lead;
    std::size_t bytes;
  };
  const std::size_t page = object_->page_bytes(), lead = own.offset % page;
  const std::size_t bytes = round_up(lead + own.bytes, page);
  std::size_t most_bytes = 0;
  for (const Bytes& theirs : control_.all_gather(to_bytes(Extent{lead, bytes}), fault)) {
    const auto extent = from_bytes<Extent>(theirs);
    if (extent.lead != lead) return {.obstacle = "its parts start at different places in their pages"};
    most_bytes = std::max(most_bytes, extent.bytes);
  }
  const std::optional<std::size_t> offset = agree_on_room(most_bytes, fault);
  if (!offset) return {.obstacle = text("the multicast object's {} bytes are used up", shape_.bytes)};

  std::shared_ptr<void> owner;
  const std::string trouble = first_trouble(control_, fault, [&] {
    if (own.offset - lead + bytes > own.allocation_bytes)
      fail(ncclInvalidUsage, "its part does not lie within one allocation of ncclMemAlloc or cuMemCreate");
    object_->bind(*offset, own.base - lead, bytes);
    owner = {this, [this, start = *offset, bytes](void*) {
               object_->unbind(start, bytes);
               const std::lock_guard lock(mutex_);
               room_.give_back(start);
             }};
    const std::lock_guard lock(mutex_);
    room_.take(*offset, most_bytes);
  });
  if (!trouble.empty()) return {.obstacle = trouble};
  return {base_ + *offset + lead, {}, std::move(owner)};
}

std::optional<std::size_t> Multicast::agree_on_room(std::size_t bytes, const Fault& fault) {
  for (std::size_t least = 0; least != SIZE_MAX;) {
    std::unique_lock lock(mutex_);
    const Bytes own = to_bytes(room_.find(bytes, least).value_or(SIZE_MAX));
    lock.unlock();
    const std::vector<Bytes> offers = control_.all_gather(own, fault);
    for (const Bytes& offer : offers) least = std::max(least, from_bytes<std::size_t>(offer));
    if (least != SIZE_MAX && std::ranges::count(offers, own) == control_.size()) return least;
  }
  return {};
}

}  // namespace tutti
