#include "comm/config.hpp"

namespace tutti {

Settings configured(Settings environment, const Config& config) {
  if (config.backend) environment.backend = config.backend;
  if (!environment.max_blocks && config.max_blocks > 0) environment.max_blocks = config.max_blocks;
  return environment;
}

}  // namespace tutti
