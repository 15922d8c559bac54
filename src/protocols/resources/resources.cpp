#include "protocols/resources/resources.hpp"

namespace tutti {

Resources::Resources(Control& control, const std::shared_ptr<Device>& device, const Settings& settings, Fault& fault)
    : control(control),
      device(*device),
      topology(control, *device, settings, fault),
      hierarchy(topology.host_of),
      plan(topology, hierarchy),
      workspace(std::make_shared<Workspace>(device, plan, control.rank(), control.size())),
      memory(control, *device, topology, plan.shared.bytes, fault),
      remote(topology.hosts > 1 ? std::make_unique<RemoteMemory>(control, *device, settings, plan, fault) : nullptr),
      lines(memory.links().keeps_lines_whole() && topology.wide_packets && !topology.algorithm.starts_with("packet")) {}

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
  return Link(&(remote ? remote->network().factory() : fallback_transport()).costs);
}

std::string Resources::describe() const {
  const LinkClass slowest = neighbour_link().kind;
  std::string links = text("{} on this host over ", topology.neighbours.size());
  for (const LinkClass kind : {LinkClass::NvLink, LinkClass::Pcie})
    if (kind != slowest && memory.links().has(kind)) links += text("{} and ", name_of(kind));
  links += name_of(slowest);
  if (const double rate = neighbour_link().rate; rate > 0) links += text(" at {:.0f} GB/s", rate / 1000);
  if (remote) links += text(", {} hosts over {}", topology.hosts, remote->network().describe());
  return text("{}; at most {} blocks", links, plan.limit.count);
}

}  // namespace tutti
