#include "transport/topology/pci.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace tutti {
namespace {

/// Empty if there is no such file.
std::string resolve(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  return realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : "";
}

/// An idle GPU slows its link down, so this goes by the most. Sixteen lanes at 8 GT/s carry 12 GB/s of data.
float rate_of_end(const std::string& folder) {
  float transfers = 0, lanes = 0;
  std::ifstream(folder + "/max_link_speed") >> transfers;
  std::ifstream(folder + "/max_link_width") >> lanes;
  return lanes <= 32 ? 12'000 * (transfers / 8) * (lanes / 16) : 0;
}

}  // namespace

float pcie_rate(const std::string& device) {
  const std::string folder = resolve(device);
  if (folder.empty()) return 0;
  const float own = rate_of_end(folder), port = rate_of_end(folder + "/..");
  return port > 0 ? std::min(own, port) : own;
}

PciLocation locate_pci(const std::string& device) {
  PciLocation location;
  std::istringstream parts(resolve(device));
  for (std::string part; std::getline(parts, part, '/');) {
    const bool is_host_bridge = part.starts_with("pci") && part.find(':') != std::string::npos;
    if (is_host_bridge || !location.path.empty()) location.path.push_back(part);
  }
  if (int node = 0; std::ifstream(device + "/numa_node") >> node) location.numa_node = node;
  return location;
}

PciDistance pci_distance(const PciLocation& one, const PciLocation& other) {
  if (one.path.empty() || other.path.empty()) return PciDistance::System;
  const auto [mine, theirs] = std::mismatch(one.path.begin(), one.path.end(), other.path.begin(), other.path.end());
  const auto shared = mine - one.path.begin();
  const auto below = std::max(one.path.end() - mine, other.path.end() - theirs);
  if (below == 0) return PciDistance::Same;
  // Under one root port the way leads through switches only. One switch adds a downstream port above each device.
  if (shared >= 2) return below <= 2 ? PciDistance::Switch : PciDistance::Switches;
  const bool same_processor = shared == 1 || (one.numa_node >= 0 && one.numa_node == other.numa_node);
  return same_processor ? PciDistance::HostBridge : PciDistance::System;
}

}  // namespace tutti
