#include "transport/memory/peer_memory.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "transport/bootstrap/wire.hpp"

namespace tutti {

/// What went wrong between this rank and a neighbour. Nothing did if there are no words.
struct PeerMemory::Trouble {
  std::string words;
  Place place = Place::Device;
  PairLink link;

  Bytes encoded() const {
    return words.empty() ? Bytes() : Writer().plain(link.kind).plain(link.is_promised).raw(words).take();
  }
};

PeerMemory::PeerMemory(Control& control, Device& device, const Topology& topology, std::size_t bytes,
                       const Fault& fault)
    : control_(control),
      device_(device),
      topology_(topology),
      self_(topology.neighbour_index(control.rank())),
      bytes_(bytes),
      links_(topology.links) {
  Probe::load(device);  // If that fails, the others hear why at the first gathering.
  for (Outcome outcome{}; !outcome.everywhere;) outcome = connect(!outcome.here, fault);
}

PeerMemory::Outcome PeerMemory::connect(bool attempt, const Fault& fault) {
  if (attempt) regions_ = {};
  for (const Place where : kPlaces) {
    SharedRegion region(control_, attempt ? allocate(where) : nullptr, fault);
    if (attempt) in(where) = std::move(region);
  }
  Trouble trouble = attempt ? map_neighbours(fault) : Trouble{};
  const std::vector<Bytes> unmapped = control_.all_gather(trouble.encoded(), fault);
  const bool probes =
      attempt && std::ranges::all_of(topology_.neighbours, [&](int rank) { return unmapped[rank].empty(); });
  for (const Place where : kPlaces) {
    if (in(where).own() == nullptr) continue;
    in(where).own()->withdraw();
    if (probes) probe_in(where).store_and_load();
  }
  has_peer_access_everywhere_ =
      std::ranges::all_of(control_.all_gather(to_bytes(place() == Place::Device), fault), from_bytes<bool>);
  if (probes) trouble = check_probes();
  const bool is_last_resort = trouble.place == Place::Host;
  if (!trouble.words.empty() && (is_last_resort || topology_.shm_disable))
    fail(ncclSystemError, "{}{}", trouble.words, is_last_resort ? "" : ", and NCCL_SHM_DISABLE rules out host memory");
  const std::vector<Bytes> troubles = control_.all_gather(trouble.encoded(), fault);
  return {!avoid_troubled_links(troubles), std::ranges::all_of(troubles, &Bytes::empty)};
}

/// Whatever their own link, all pairs can meet in place(), where packets go.
bool PeerMemory::uses(Place where, int neighbour) const {
  if (where == place()) return true;
  if (neighbour != self_) return links_.between(self_, neighbour).place() == where;
  for (int other = 0; other < std::ssize(topology_.neighbours); ++other)
    if (other != self_ && uses(where, other)) return true;
  return false;
}

/// Null if this rank needs nothing there.
std::unique_ptr<Region> PeerMemory::allocate(Place where) const {
  if (bytes_ == 0 || !uses(where, self_)) return nullptr;
  auto own = std::make_unique<Region>(control_, device_, Probe::with_room(bytes_, topology_.neighbours.size()), where);
  own->publish();
  return own;
}

PeerMemory::Trouble PeerMemory::map_neighbours(const Fault& fault) {
  for (const Place where : kPlaces) {
    for (const int rank : topology_.neighbours) {
      const int neighbour = topology_.neighbour_index(rank);
      if (neighbour == self_ || !uses(where, neighbour)) continue;
      if (const std::optional<Error> error = in(where).of(rank).map(control_, device_, fault))
        return {text("no access to rank {}'s memory: {}", rank, error->what()), where,
                links_.between(self_, neighbour)};
    }
  }
  return {};
}

Probe PeerMemory::probe_in(Place where) const {
  std::vector<std::byte*> memory;
  for (const int rank : topology_.neighbours) memory.push_back(of(rank, where));
  return {device_, std::move(memory), self_, bytes_, control_.hash()};
}

PeerMemory::Trouble PeerMemory::check_probes() {
  for (const Place where : kPlaces) {
    for (const auto& [neighbour, is_load] : probe_in(where).finish()) {
      const char* const what = is_load ? "memory cannot be read" : "writes do not arrive";
      PairLink link = links_.between(self_, neighbour);
      link.is_promised = true;  // By the mapping, if not before.
      return {text("rank {}'s {}; check for PCIe ACS and the IOMMU", topology_.neighbours[neighbour], what), where,
              link};
    }
  }
  return {};
}

/// Where one link of a class has failed, the rest are not to be trusted either. Returns whether any has.
bool PeerMemory::avoid_troubled_links(const std::vector<Bytes>& troubles) {
  bool any = false;
  for (const int rank : topology_.neighbours) {
    if (troubles[rank].empty()) continue;
    Reader reader(troubles[rank]);
    const LinkClass kind = reader.up_to(LinkClass::Pcie);
    const bool was_promised = reader.flag();
    any = true;
    if (!links_.has(kind)) continue;
    links_.avoid(kind);
    const bool some_remain = links_.has(LinkClass::NvLink) || links_.has(LinkClass::Pcie);
    const std::string message =
        text("{} reports: {}. The ranks of this host will use host memory{}, which is slower", control_.describe(rank),
             quote(reader.rest()), some_remain ? text(" in place of {}", name_of(kind)) : "");
    if (self_ == 0) was_promised ? log::alert_once(message) : log::info("{}", message);
  }
  return any;
}

void PeerMemory::release(std::size_t bytes_to_keep) {
  for (SharedRegion& region : regions_) region.release(device_, bytes_to_keep);
}

void PeerMemory::restore(const Fault& fault) {
  for (SharedRegion& region : regions_) region.restore(control_, device_, fault);
}

}  // namespace tutti
