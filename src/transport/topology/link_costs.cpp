#include "transport/topology/link_costs.hpp"

#include <array>

namespace tutti {
namespace {

// In LinkClass's order. docs/tuning.md says which were measured and where the others come from.
// A network's costs are in its TransportFactory.
constexpr std::array kLinks{
    LinkCosts{1.0, 0.6, 3.0, 2'000'000, 60'000, 5'200'000, true},        // shared GPU
    LinkCosts{1.0, 1.4, 3.5, 370'000, 60'000, 3'000'000, false},         // NVLink
    LinkCosts{1.0, 2.5, 5.0, 24'000, 60'000, 1'000'000, false},          // PCIe
    LinkCosts{1.0, 2.4, 4.5, 12'000, 60'000, 1'000'000, false, 0, 0.5},  // host memory
    LinkCosts{0.1, 0.3, 0.4, 10'000, 12'500, 100'000, false},            // CPU
};

}  // namespace

LinkCosts costs_of(Link link) {
  LinkCosts costs =
      link.network_costs != nullptr ? *link.network_costs : kLinks.at(static_cast<std::size_t>(link.kind));
  if (link.rate > 0) costs.link_rate = link.rate;
  return costs;
}

}  // namespace tutti
