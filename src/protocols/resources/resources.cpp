#include "protocols/resources/resources.hpp"

#include <numeric>

#include "protocols/multicast.hpp"

namespace tutti {
namespace {

int find_team_size(const Topology& topology, RemoteMemory* remote) {
  const bool has_domains = remote != nullptr && !remote->domain().domain_of().empty();
  const std::vector<int>& group_of = has_domains ? remote->domain().domain_of() : topology.host_of;
  int size = static_cast<int>(group_of.size());
  for (int rank = 1; rank < std::ssize(group_of); ++rank)
    if (group_of[rank] != group_of[rank - 1]) size = std::gcd(size, rank);
  return size;
}

/// Collectives use it only if the ranks form one clique. Elsewhere it serves the device API alone.
std::unique_ptr<Multicast> open_multicast(const Resources& resources, const Fault& fault) {
  const MulticastUses wanted = resources.topology.multicast;
  const bool is_one_clique = !resources.plan.has_levels;
  if (!(wanted.copies || (wanted.reduces && is_one_clique)) || resources.team_size == 1 ||
      !resources.memory.has_peer_access_everywhere())
    return nullptr;
  return Multicast::open(resources.control, resources.device, resources.team_size,
                         is_one_clique ? MulticastMesh::inbox_bytes(resources.plan.limit.count) : 0, fault);
}

}  // namespace

Resources::Resources(Control& control, const std::shared_ptr<Device>& device, const Settings& settings, Fault& fault)
    : control(control),
      device(*device),
      topology(control, *device, settings, fault),
      hierarchy(topology.host_of),
      plan(topology, hierarchy),
      workspace(std::make_shared<Workspace>(device, plan, control.rank(), control.size())),
      memory(control, *device, topology, plan.shared.bytes, fault),
      remote(topology.hosts > 1 ? std::make_unique<RemoteMemory>(control, *device, settings, topology, plan,
                                                                 memory.has_peer_access_everywhere(), fault)
                                : nullptr),
      lines(memory.links().keeps_lines_whole() && topology.wide_packets && !topology.algorithm.starts_with("packet")),
      team_size(find_team_size(topology, remote.get())),
      multicast(open_multicast(*this, fault)) {}

void Resources::stop_waits() const noexcept {
  if (copy_staging) copy_staging->stop();  // First, since a full queue of them could hold up a call to CUDA.
  workspace->stop_kernels();
}

MulticastUses Resources::multicast_uses() const {
  return multicast && !plan.has_levels ? topology.multicast : MulticastUses{};
}

Connector Resources::neighbour_connector(int rank, BoxOffsets here, BoxOffsets there) const {
  std::byte* const ours = memory.of(control.rank(), memory.place_for(rank));
  std::byte* const theirs = memory.of(rank, memory.place_for(rank));
  return {.outbox = theirs + there.box,
          .inbox = ours + here.box,
          .signals = reinterpret_cast<std::uint64_t*>(theirs + there.semaphores),
          .semaphores = reinterpret_cast<std::uint64_t*>(ours + here.semaphores),
          .peer = rank};
}

Link Resources::neighbour_link() const {
  return device.info().backend == Backend::Host ? LinkClass::Cpu : memory.links().slowest();
}

Link Resources::network_link() const {
  if (remote && !collectives_use_network()) return LinkClass::NvLink;
  return Link(&(remote ? remote->network().factory() : fallback_transport()).costs);
}

std::string Resources::network_name() const {
  if (!collectives_use_network()) return remote ? "nvlink" : "none";
  return text("{}{}", remote->domain().domain_of().empty() ? "" : "nvlink+", remote->network().factory().name);
}

std::string Resources::describe() const {
  const LinkClass slowest = neighbour_link().kind;
  std::string links = text("{} on this host over ", topology.neighbours.size());
  for (const LinkClass kind : {LinkClass::NvLink, LinkClass::Pcie})
    if (kind != slowest && memory.links().has(kind)) links += text("{} and ", name_of(kind));
  links += name_of(slowest);
  if (const double rate = neighbour_link().rate; rate > 0) links += text(" at {:.0f} GB/s", rate / 1000);
  if (multicast) links += " with multicast";
  if (remote) {
    const std::size_t in_domain = remote->domain().peers().size();
    links +=
        text(", {} hosts over {}", topology.hosts, collectives_use_network() ? remote->network().describe() : "NVLink");
    if (collectives_use_network() && in_domain > 0) links += text(", but NVLink to {} of their ranks", in_domain);
  }
  return text("{}; at most {} blocks", links, plan.limit.count);
}

}  // namespace tutti
