#include "transport/net/verbs/discovery.hpp"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>

#include "base/error.hpp"

namespace tutti {
namespace {

class DeviceList {
 public:
  DeviceList() : list_(verbs().get_device_list(&count_)) {}
  std::span<ibv_device*> devices() const { return {list_.get(), list_ ? static_cast<std::size_t>(count_) : 0}; }

 private:
  int count_ = 0;
  Owned<ibv_device*> list_;
};

OpenPort open_device(ibv_device* device) {
  OpenPort open{own(verbs().open_device(device), device->name, "open a context")};
  check_verbs(verbs().query_device(open.context.get(), &open.limits), device->name, "query the limits");
  return open;
}

void query_port(OpenPort& open, const Adapter& adapter) {
  open.attributes = {};
  check_verbs(verbs().query_port(open.context.get(), adapter.port, &open.attributes), label(adapter), "query the port");
}

std::vector<Gid> read_gids(const OpenPort& open, const Adapter& adapter) {
  std::vector<Gid> table;
  for (int index = 0; index < open.attributes.gid_tbl_len; ++index) {
    ibv_gid entry{};
    if (verbs().query_gid(open.context.get(), adapter.port, index, &entry) != 0) continue;
    if (entry.global.interface_id == 0) continue;  // An empty slot.
    Gid& gid = table.emplace_back(Gid{.index = index});
    std::memcpy(gid.bytes.data(), entry.raw, sizeof entry.raw);
    // sysfs has had the type for much longer than libibverbs.
    std::ifstream file(text("{}/ports/{}/gid_attrs/types/{}", open.context->device->ibdev_path, adapter.port, index));
    std::string type;
    gid.roce_v2 = std::getline(file, type) && type == "RoCE v2";
  }
  return table;
}

bool contains(const Subnet& subnet, const Gid& gid) {
  for (int bit = 0; bit < subnet.bits; ++bit)
    if (((subnet.address.at(bit / 8) ^ gid.bytes.at(bit / 8)) & (0x80 >> bit % 8)) != 0) return false;
  return true;
}

/// Fills in the port's link layer and address, and returns what is wrong with it.
std::string examine(OpenPort& open, Adapter& adapter, const Settings& settings) {
  adapter.is_idle_by_choice = !hca_allows(settings.ib_hca, adapter.name, adapter.port);
  if (adapter.is_idle_by_choice) return "left out by NCCL_IB_HCA";
  if (open.context->device->transport_type != IBV_TRANSPORT_IB) return "neither InfiniBand nor RoCE";
  query_port(open, adapter);
  adapter.link_layer = open.attributes.link_layer == IBV_LINK_LAYER_ETHERNET ? LinkLayer::Roce : LinkLayer::InfiniBand;
  adapter.is_idle_by_choice = open.attributes.state != IBV_PORT_ACTIVE;
  if (adapter.is_idle_by_choice) return "the port is down";
  adapter.megabits = megabits_of(open.attributes);
  std::vector<Gid> table = read_gids(open, adapter);
  if (adapter.link_layer == LinkLayer::Roce) table = preferred_gids(std::move(table), settings);
  const std::optional<Gid> gid = choose_gid(table, adapter.link_layer, settings);
  if (!gid) return settings.ib_gid_index ? "it has no address at NCCL_IB_GID_INDEX" : "it has no address";
  adapter.gid = *gid;
  if (!find_partition(open, adapter, settings))
    return text("it lacks the partition that {} names", settings.ib_pkey ? "NCCL_IB_PKEY_VALUE" : "NCCL_IB_PKEY");
  return {};
}

void add_ports(ibv_device* device, const Settings& settings, std::vector<Adapter>& adapters) {
  Adapter adapter{.name = device->name, .location = locate_pci(text("{}/device", device->ibdev_path))};
  try {
    OpenPort open = open_device(device);
    for (; adapter.port <= open.limits.phys_port_cnt; ++adapter.port) {
      adapter.problem = examine(open, adapter, settings);
      adapters.push_back(adapter);
    }
  } catch (const Error& error) {
    adapter.problem = error.what();
    adapters.push_back(adapter);
  }
}

}  // namespace

int megabits_of(const ibv_port_attr& port) {
  // Each field has one bit set. A rate too new for its field reads as no bit, or as the last.
  constexpr std::array kLanes{1, 4, 8, 12, 2};
  constexpr std::array kLaneMegabits{2'500, 5'000, 10'000, 10'000, 14'000, 25'000, 50'000, 100'000, 200'000};
  return kLanes.at(std::min<std::size_t>(std::countr_zero(port.active_width), kLanes.size() - 1)) *
         kLaneMegabits.at(std::countr_zero(port.active_speed));
}

std::vector<Gid> preferred_gids(std::vector<Gid> table, const Settings& settings) {
  if (settings.ib_gid_index) return table;
  const auto prefer = [&](const auto& wanted) {
    if (std::ranges::any_of(table, wanted)) std::erase_if(table, [&](const Gid& gid) { return !wanted(gid); });
  };
  const AddressFamily family = settings.ib_address_family.value_or(AddressFamily::Ipv4);
  if (settings.ib_address_family)
    prefer([&](const Gid& gid) { return gid.is_ipv4() == (family == AddressFamily::Ipv4); });
  if (const auto& range = settings.ib_address_range; range && range->family == family)
    prefer([&](const Gid& gid) { return contains(*range, gid); });
  prefer([&](const Gid& gid) { return gid.roce_v2 == (settings.ib_roce_version == 2); });
  return table;
}

std::optional<int> find_partition(const OpenPort& open, const Adapter& adapter, const Settings& settings) {
  const int entries = open.attributes.pkey_tbl_len;
  if (!settings.ib_pkey)
    return settings.ib_pkey_index < std::max(entries, 1) ? std::optional(settings.ib_pkey_index) : std::nullopt;
  // A key's top bit says only whether the port is a full member. Two limited members cannot talk, so full is better.
  constexpr int kFullMember = 0x8000;
  const int partition = *settings.ib_pkey & ~kFullMember;
  std::optional<int> limited;
  for (int index = 0; index < entries && partition != 0; ++index) {
    __be16 key = 0;
    if (verbs().query_pkey(open.context.get(), adapter.port, index, &key) != 0) continue;
    if (be16toh(key) == (partition | kFullMember)) return index;
    if (be16toh(key) == partition) limited = index;
  }
  return limited;
}

AdapterSurvey find_adapters(const Settings& settings) {
  if (settings.ib_disable) return {.problem = "NCCL_IB_DISABLE is set"};
  AdapterSurvey survey;
  try {
    const DeviceList list;
    for (ibv_device* device : list.devices()) add_ports(device, settings, survey.adapters);
    if (survey.adapters.empty()) survey.problem = "libibverbs lists no device";
  } catch (const Error& error) {
    survey.problem = error.what();
  }
  number_rails(survey.adapters, settings.ib_hca);
  return survey;
}

bool refresh_port(OpenPort& open, Adapter& adapter) {
  ibv_port_attr attributes{};
  if (verbs().query_port(open.context.get(), adapter.port, &attributes) != 0 || attributes.state != IBV_PORT_ACTIVE)
    return false;
  open.attributes = attributes;
  for (const Gid& gid : read_gids(open, adapter)) {
    if (gid.bytes != adapter.gid.bytes || gid.roce_v2 != adapter.gid.roce_v2) continue;
    adapter.gid = gid;
    return true;
  }
  return false;
}

OpenPort open_port(const Adapter& adapter) {
  const DeviceList list;
  for (ibv_device* device : list.devices()) {
    if (device->name != adapter.name) continue;
    OpenPort open = open_device(device);
    query_port(open, adapter);
    return open;
  }
  fail(ncclSystemError, "the adapter {} has disappeared", adapter.name);
}

}  // namespace tutti
