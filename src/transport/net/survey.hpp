// What this host has to reach others with, for `tutti doctor`.
#pragma once
#include <string>
#include <vector>

#include "transport/bootstrap/address.hpp"
#include "transport/net/verbs/adapters.hpp"

namespace tutti {

struct NetworkSurvey {
  AdapterSurvey rdma;                 ///< describe() puts it in words.
  std::vector<Interface> interfaces;  ///< Every address of every interface that is up.
  std::string socket_interface;       ///< The one that sockets would use, or empty.
  std::string socket_problem;         ///< Why none would.
};

/// Reports problems in its result, and throws for none of them.
NetworkSurvey survey_network(const Settings& settings);

}  // namespace tutti
