#include "transport/memory/domain_memory.hpp"

#include "base/log.hpp"
#include "transport/bootstrap/together.hpp"
#include "transport/memory/probe.hpp"

namespace tutti {

DomainMemory::DomainMemory(Control& control, Device& device, const Topology& topology, std::size_t bytes,
                           const Fault& fault)
    : domain_of_(topology.domain_of) {
  if (domain_of_.empty()) return;
  for (int rank = 0; rank < control.size(); ++rank)
    if (domain_of_[rank] == domain_of_[control.rank()] && !topology.is_neighbour(rank)) peers_.push_back(rank);
  is_whole_ = std::ranges::max(domain_of_) == 0;

  const std::string trouble = connect(control, device, bytes, fault);
  if (trouble.empty()) return;
  *this = {};
  if (control.rank() == 0)
    log::alert_once(
        text("{}. All hosts will use the network in place of NVLink, which is slower. Check that the nvidia-imex "
             "service runs on each (`nvidia-imex-ctl -N`), and that the job may open the same channel in "
             "/dev/nvidia-caps-imex-channels on all. NCCL_MNNVL_ENABLE=0 ends this warning",
             trouble));
}

std::string DomainMemory::connect(Control& control, Device& device, std::size_t bytes, const Fault& fault) {
  std::vector<int> members;
  for (int rank = 0; rank < control.size(); ++rank)
    if (domain_of_[rank] == domain_of_[control.rank()]) members.push_back(rank);

  std::unique_ptr<Region> own;
  std::string trouble = first_trouble(control, fault, [&] {
    if (peers_.empty()) return;
    own = std::make_unique<Region>(control, device, Probe::with_room(bytes, members.size()), Place::Device);
    own->publish(true);
    if (!own->info().reaches_domain) fail(ncclSystemError, "the driver gives its GPU's memory no fabric handle");
  });
  if (!trouble.empty()) return trouble;

  region_ = SharedRegion(control, std::move(own), fault);
  trouble = first_trouble(control, fault, [&] {
    for (const int peer : peers_)
      if (const std::optional<Error> error = region_.of(peer).map(control, device, fault))
        fail(error->code(), "no access to rank {}'s memory: {}", peer, error->what());
  });
  if (!trouble.empty()) return trouble;
  if (region_.own() != nullptr) region_.own()->withdraw();

  std::vector<std::byte*> memory;
  memory.reserve(members.size());
  for (const int rank : members) memory.push_back(of(rank));
  const auto self = static_cast<int>(std::ranges::find(members, control.rank()) - members.begin());
  const Probe probe(device, std::move(memory), self, bytes, control.hash());
  if (!peers_.empty()) probe.store_and_load();
  control.all_gather({}, fault);
  return first_trouble(control, fault, [&] {
    for (const auto& [member, is_load] : probe.finish())
      fail(ncclSystemError, "rank {}'s {}", members[member],
           is_load ? "memory cannot be read" : "writes do not arrive");
  });
}

}  // namespace tutti
