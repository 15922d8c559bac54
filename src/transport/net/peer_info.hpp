// What the ranks of a Network tell each other at init, and what they conclude from it.
#pragma once
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/settings.hpp"
#include "transport/bootstrap/address.hpp"
#include "transport/bootstrap/frame.hpp"

namespace tutti {

/// What kind of network a rank's adapters are on. Verbs cannot cross from one kind to the other.
enum class LinkLayer : std::uint8_t { None, InfiniBand, Roce };

struct NetworkInfo {
  Address address;
  Secret secret;                       ///< Whoever connects to `address` must know it.
  std::uint64_t nearest_adapters = 0;  ///< Equal for ranks of one host that would take the same adapters.
  std::optional<NetworkKind> demand;   ///< NCCL_NET.
  LinkLayer link_layer = LinkLayer::None;
};

struct Agreement {
  NetworkKind kind;
  std::string obstacle;  ///< Why adapters that some ranks have go unused. Empty if none do.
};

/// Every rank comes to the same result, or the same Error. `describe` names a rank.
Agreement agree_on_network(std::span<const NetworkInfo> infos, const std::function<std::string(int)>& describe);

}  // namespace tutti
