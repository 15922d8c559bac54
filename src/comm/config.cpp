#include "comm/config.hpp"

#include <algorithm>

namespace tutti {

Settings configured(Settings environment, const Config& config) {
  Settings settings = std::move(environment);
  settings.communicator_name = config.name;
  if (config.backend) settings.backend = config.backend;
  // NCCL_MAX_NCHANNELS stands for no field: it is a second cap.
  if (config.max_blocks > 0 && !settings.is_set("TUTTI_MAX_CTAS") && !settings.is_set("NCCL_MAX_CTAS"))
    settings.max_blocks = std::min(config.max_blocks, settings.max_blocks.value_or(config.max_blocks));
  if (!settings.is_set("NCCL_GRAPH_MIXING_SUPPORT")) settings.graph_mixing = config.graph_mixing;
  if (!settings.is_set("NCCL_LAUNCH_ORDER_IMPLICIT")) settings.launch_order_implicit = config.launch_order_implicit;
  if (config.zero_ctas && !settings.copy_engines && !settings.is_set("NCCL_CTA_POLICY")) settings.copy_engines = true;
  if (!settings.is_set("NCCL_NUM_RMA_CTX")) settings.rma_contexts = config.rma_contexts;
  settings.rma_signals = config.rma_signals;
  if (!settings.is_set("NCCL_NET") && !config.network.empty()) {
    settings.net = config.network;
    settings.net_from_config = true;
  }
  settings.traffic_class = config.traffic_class;
  // The one number is InfiniBand's service level and RoCE's traffic class. Each keeps the bits that it has room for.
  if (config.traffic_class && !settings.is_set("NCCL_IB_SL")) settings.ib_service_level = *config.traffic_class & 0xF;
  if (config.traffic_class && !settings.is_set("NCCL_IB_TC")) settings.ib_traffic_class = *config.traffic_class & 0xFF;
  return settings;
}

}  // namespace tutti
