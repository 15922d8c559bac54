// All that is particular to one transport. Its folder defines the factory, and transports.cpp lists it.
#pragma once
#include <tutti/primitives.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/settings_table.hpp"
#include "transport/topology/link_costs.hpp"

namespace tutti {

class Transport;
struct NetContext;

/// What one rank finds by itself, before it hears from the others.
struct TransportOffer {
  /// Takes every rank's `for_peers`, in rank order. It runs without the proxy's lock, and must not use the proxy or
  /// wait for a peer. If it throws on any rank, all go on to the next transport. The rank's name is put before the
  /// message.
  using Open = std::function<std::unique_ptr<Transport>(const NetContext& context, std::span<const Bytes> offers)>;

  Open open;  ///< Empty if this rank cannot use the transport.
  Bytes for_peers;
  std::string found;   ///< If it cannot, the hardware that there is and what is wrong with it.
  std::string wasted;  ///< The part of that which a user would expect to be used, and so deserves a warning.
  /// Names what this process was set up to use, if it was. It then says itself why that is not used.
  std::string expected;
};

/// What `tutti doctor` shows of a transport on this host.
struct TransportSurvey {
  struct Adapter {
    std::string name;
    std::string detail;
    bool usable;
  };

  bool usable = true;
  std::vector<Adapter> adapters;
  std::string summary;
  std::string fix;            ///< What to try if there are adapters but the transport is not usable.
  bool locks_memory = false;  ///< It needs a high `ulimit -l`.
};

/// Define it constinit, since the library runs nothing at load.
struct TransportFactory {
  using DescribeRank = std::function<std::string(int rank)>;

  std::string_view name;      ///< In profiles, tuttiLayout_t, Python and `tutti doctor`. Never changes once released.
  std::string_view title;     ///< In messages.
  std::string_view net_name;  ///< The value of NCCL_NET or config.netName that asks for it, in either case.
  std::string_view hardware;  ///< Completes "rank 3 has no usable ...".
  tuttiTransport_t api_value = tuttiTransportOther;
  LinkCosts costs;

  /// `device` and `settings` outlive the offer.
  TransportOffer (*offer)(Device& device, const Settings& settings);
  /// Why ranks that can each use the transport cannot use it together, or empty. Null if they always can.
  std::string (*conflict)(std::span<const Bytes> offers, const DescribeRank& describe_rank) = nullptr;
  /// Reports problems in its result, and does not throw. Null if it works everywhere and has nothing to show.
  TransportSurvey (*survey)(const Settings& settings) = nullptr;
};

/// Fastest first.
std::span<const TransportFactory* const> transports();

/// The one that works wherever the control plane does.
inline const TransportFactory& fallback_transport() { return *transports().back(); }

/// Null if the settings ask for none, or for a name that no transport has.
inline const TransportFactory* requested_transport(const Settings& settings) {
  for (const TransportFactory* factory : transports())
    if (equal_ignoring_case(factory->net_name, settings.net)) return factory;
  return nullptr;
}

}  // namespace tutti
