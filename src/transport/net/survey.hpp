// What this host has to reach others with, for `tutti doctor`.
#pragma once
#include <string>
#include <vector>

#include "transport/bootstrap/address.hpp"
#include "transport/net/transport_factory.hpp"

namespace tutti {

struct NetworkSurvey {
  struct Problem {
    bool is_error;  ///< Otherwise jobs run, but slowly.
    std::string what;
    std::string fix;
  };

  std::string transport;  ///< The name of the one that would reach a host like this one. Empty if none would.
  std::string reason;
  bool locks_memory = false;                       ///< That transport does.
  std::vector<TransportSurvey::Adapter> adapters;  ///< Of all transports.
  std::vector<Interface> interfaces;               ///< Every address of every interface that is up.
  std::string socket_interface;                    ///< The one that sockets would use, or empty.
  std::vector<Problem> problems;
};

/// Reports problems in its result, and throws for none of them.
NetworkSurvey survey_network(const Settings& settings);

}  // namespace tutti
