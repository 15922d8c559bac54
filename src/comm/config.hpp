// What a program asks of one communicator through its ncclConfig_t.
#pragma once
#include <optional>
#include <string>

#include "base/settings.hpp"

namespace tutti {

struct Config {
  bool blocking = true;
  int max_blocks = 0;  ///< Zero for the default.
  std::string name;
  std::optional<Backend> backend;  ///< Overrides TUTTI_BACKEND. Only Tutti's own API sets it.
  bool graph_mixing = true;
  bool launch_order_implicit = false;
  bool zero_ctas = false;
  int rma_contexts = 1;
  int rma_signals = 1;

  std::string network;  ///< Empty for the default.
  std::optional<int> traffic_class;
  bool shares_network = false;  ///< A child with a config of its own still takes these two from this one.
};

/// The settings that a communicator runs with. As in NCCL, a variable wins over the field that it stands for.
Settings configured(Settings environment, const Config& config);

}  // namespace tutti
