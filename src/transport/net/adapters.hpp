// RDMA adapters, and the choice among them. Only find_adapters() touches hardware.
#pragma once
#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backend/device.hpp"
#include "transport/topology/pci.hpp"

namespace tutti {

/// The most adapters that one rank stripes over.
inline constexpr std::size_t kMaxRails = 4;

/// What kind of network an adapter is on. Verbs cannot cross from one kind to the other.
enum class LinkLayer : std::uint8_t { None, InfiniBand, Roce };

/// An entry of a port's address table.
struct Gid {
  int index = 0;
  std::array<std::uint8_t, 16> bytes{};
  bool roce_v2 = false;

  bool is_ipv4() const;
  /// On InfiniBand, the prefix ends with the port's floating LID (FLID) and then the number of its subnet. Routers
  /// forward by the FLID, which is zero where the subnet manager has given none.
  std::uint16_t floating_lid() const { return static_cast<std::uint16_t>(bytes[4] << 8 | bytes[5]); }
  std::uint16_t subnet() const { return static_cast<std::uint16_t>(bytes[6] << 8 | bytes[7]); }
};

/// One port of an adapter.
struct Adapter {
  std::string name;
  int port = 1;
  LinkLayer link_layer = LinkLayer::None;
  Gid gid;
  PciLocation location;
  std::string problem;             ///< Why it cannot be used. Empty if it can.
  bool is_idle_by_choice = false;  ///< That is only because it is unplugged, or a setting leaves it out.
  int megabits = 1;                ///< A second.
  int rail = 0;                    ///< On a fabric whose rails are not joined, it reaches only ports of the same.
};

/// "mlx5_0:1".
std::string label(const Adapter& adapter);

struct AdapterSurvey {
  std::vector<Adapter> adapters;
  std::string problem;  ///< Why the list is empty.
};
AdapterSurvey find_adapters(const Settings& settings);

/// "mlx5_0:1 (InfiniBand), mlx5_1:1 (the port is down)", or why there is none.
std::string describe(const AdapterSurvey& survey);

/// The adapters that are there to be used and cannot be, with why. Empty if there are none.
std::string describe_wasted(const AdapterSurvey& survey);

/// Sorts by PCI address, which is the same on hosts that are built alike, and numbers the rails of each kind in that
/// order. A port that is down keeps its number, and one that `filter` leaves out has none.
void number_rails(std::vector<Adapter>& adapters, std::string_view filter);

/// Applies NCCL_IB_HCA: a list of name prefixes, each with an optional ":port". "^" inverts it, "=" wants whole names.
bool hca_allows(std::string_view filter, std::string_view name, int port);

/// The entry at NCCL_IB_GID_INDEX. Without one, RoCE takes v2 over v1, then IPv4, then a routable IPv6 address.
/// InfiniBand takes the next after the port's own that has an FLID, if there is one.
std::optional<Gid> choose_gid(std::span<const Gid> table, LinkLayer link_layer, const Settings& settings);

/// The usable adapters nearest to `gpu`, and of those the fastest. All GPUs of a host get one link layer: that with the
/// higher total rate, so that a port for storage or management does not win over the cluster's fabric.
std::vector<Adapter> nearest_adapters(std::span<const Adapter> adapters, const PciLocation& gpu);

/// What the rank at `position` takes when `sharers` ranks of a host all have the same `nearest` adapters.
template <class Port>
std::vector<Port> share_of(const std::vector<Port>& nearest, std::size_t position, std::size_t sharers) {
  std::vector<Port> share;
  for (std::size_t i = position % nearest.size(); i < nearest.size() && share.size() < kMaxRails; i += sharers)
    share.push_back(nearest[i]);
  return share;
}

/// For a rank whose `share` is one adapter: the nearest other of the same kind, if the host has one.
std::optional<Adapter> spare_for(std::span<const Adapter> share, std::span<const Adapter> adapters,
                                 const PciLocation& gpu);

/// Why GPUDirect does not deserve a self-test. Empty if the driver has it, and the adapters are within
/// NCCL_NET_GDR_LEVEL.
std::string obstacle_to_gpudirect(const DeviceInfo& info, const PciLocation& gpu, std::span<const Adapter> adapters,
                                  const Settings& settings);

/// For rank 0, if there is an `obstacle`.
void warn_if_staged(const std::string& network, const DeviceInfo& info, const std::string& obstacle,
                    const Settings& settings);

}  // namespace tutti
