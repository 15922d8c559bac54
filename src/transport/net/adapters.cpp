#include "transport/net/adapters.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/log.hpp"
#include "base/scanning.hpp"
#include "base/text.hpp"

namespace tutti {
namespace {

auto preference(const Gid& gid) {
  const bool link_local = gid.bytes[0] == 0xfe && (gid.bytes[1] & 0xc0) == 0x80;
  return std::tuple(gid.roce_v2, gid.is_ipv4(), !link_local);
}

}  // namespace

bool Gid::is_ipv4() const {
  constexpr std::array<std::uint8_t, 12> kPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(kPrefix.begin(), kPrefix.end(), bytes.begin());
}

std::string label(const Adapter& adapter) { return text("{}:{}", adapter.name, adapter.port); }

std::string describe(const AdapterSurvey& survey) {
  std::string list;
  for (const Adapter& adapter : survey.adapters) {
    const std::string kind =
        adapter.link_layer == LinkLayer::Roce ? text("RoCE, GID {}", adapter.gid.index) : "InfiniBand";
    list +=
        text("{}{} ({})", list.empty() ? "" : ", ", label(adapter), adapter.problem.empty() ? kind : adapter.problem);
  }
  return list.empty() ? text("none ({})", survey.problem) : list;
}

std::string describe_wasted(const AdapterSurvey& survey) {
  AdapterSurvey wasted{survey.adapters};
  std::erase_if(wasted.adapters,
                [](const Adapter& adapter) { return adapter.problem.empty() || adapter.is_idle_by_choice; });
  return wasted.adapters.empty() ? "" : describe(wasted);
}

void number_rails(std::vector<Adapter>& adapters, std::string_view filter) {
  std::ranges::stable_sort(adapters, {}, [](const Adapter& adapter) {
    return std::pair(adapter.location.path.empty() ? "" : adapter.location.path.back(), adapter.name);
  });
  std::map<LinkLayer, int> counts;
  for (Adapter& adapter : adapters)
    adapter.rail = hca_allows(filter, adapter.name, adapter.port) ? counts[adapter.link_layer]++ : -1;
}

bool hca_allows(std::string_view filter, std::string_view name, int port) {
  const bool inverted = take_prefix(filter, '^');
  const bool whole = take_prefix(filter, '=');
  if (filter.empty()) return true;
  while (!filter.empty()) {
    std::string_view entry = take_until(filter, ", ");
    const std::string_view wanted = take_until(entry, ":");
    const std::string_view wanted_port = take_until(entry, ":");
    const bool name_matches = !wanted.empty() && (whole ? name == wanted : name.starts_with(wanted));
    if (name_matches && (wanted_port.empty() || wanted_port == std::to_string(port))) return !inverted;
  }
  return inverted;
}

std::optional<Gid> choose_gid(std::span<const Gid> table, LinkLayer link_layer, const Settings& settings) {
  if (table.empty()) return std::nullopt;
  // Job scripts set NCCL_IB_GID_INDEX on InfiniBand clusters too, where NCCL ignores it.
  if (link_layer != LinkLayer::Roce) {
    const auto routable = std::ranges::find_if(table.subspan(1), &Gid::floating_lid);
    return routable != table.end() ? *routable : table.front();
  }
  const auto chosen = settings.ib_gid_index ? std::ranges::find(table, *settings.ib_gid_index, &Gid::index)
                                            : std::ranges::max_element(table, {}, preference);
  return chosen == table.end() ? std::nullopt : std::optional(*chosen);
}

std::vector<Adapter> nearest_adapters(std::span<const Adapter> adapters, const PciLocation& gpu) {
  std::int64_t lead_of_roce = 0;
  for (const Adapter& adapter : adapters)
    if (adapter.problem.empty())
      lead_of_roce += adapter.link_layer == LinkLayer::Roce ? adapter.megabits : -adapter.megabits;
  const LinkLayer kind = lead_of_roce > 0 ? LinkLayer::Roce : LinkLayer::InfiniBand;
  const auto cost = [&](const Adapter& adapter) {
    return std::tuple(adapter.link_layer != kind, pci_distance(gpu, adapter.location), -adapter.megabits);
  };
  std::vector<Adapter> nearest;
  for (const Adapter& adapter : adapters) {
    if (!adapter.problem.empty()) continue;
    if (!nearest.empty() && cost(adapter) < cost(nearest.front())) nearest.clear();
    if (nearest.empty() || cost(adapter) == cost(nearest.front())) nearest.push_back(adapter);
  }
  return nearest;
}

std::optional<Adapter> spare_for(std::span<const Adapter> share, std::span<const Adapter> adapters,
                                 const PciLocation& gpu) {
  if (share.size() != 1) return std::nullopt;
  // Starting behind its own spreads the ranks' spares over the host.
  std::vector<Adapter> others(adapters.begin(), adapters.end());
  std::rotate(others.begin(), std::ranges::find(others, label(share[0]), label), others.end());
  std::erase_if(others, [&](const Adapter& other) {
    return label(other) == label(share[0]) || other.link_layer != share[0].link_layer;
  });
  const std::vector<Adapter> nearest = nearest_adapters(others, gpu);
  return nearest.empty() ? std::nullopt : std::optional(nearest.front());
}

std::string obstacle_to_gpudirect(const DeviceInfo& info, const PciLocation& gpu, std::span<const Adapter> adapters,
                                  const Settings& settings) {
  // Beyond the switches, peer-to-peer traffic crosses the processor, which is often slower than host memory.
  const PciDistance limit = settings.gdr_level.value_or(PciDistance::Switches);
  if (limit == PciDistance::Same) return "NCCL_NET_GDR_LEVEL turns it off";
  if (!info.gpudirect) return "the GPU or its driver does not have it";
  for (const Adapter& adapter : adapters)
    if (pci_distance(gpu, adapter.location) > limit)
      return text(
          "{} is further from the GPU than NCCL_NET_GDR_LEVEL allows. In a virtual machine that hides its PCI "
          "switches, set NCCL_TOPO_FILE",
          label(adapter));
  return {};
}

void warn_if_staged(const std::string& network, const DeviceInfo& info, const std::string& obstacle,
                    const Settings& settings) {
  if (obstacle.empty() || info.backend != Backend::Cuda || settings.gdr_level == PciDistance::Same) return;
  log::alert_once(text(
      "{} goes through host memory, which is slower than GPUDirect, because {}. NCCL_NET_GDR_LEVEL=LOC silences this",
      network, obstacle));
}

}  // namespace tutti
