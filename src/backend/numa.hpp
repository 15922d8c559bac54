#pragma once
#include <sched.h>

#include <optional>

#include "backend/device.hpp"

namespace tutti {

/// While it lives, the pages of `memory` that this thread first touches come from the GPU's own NUMA node. Where the
/// system does not say which that is, or forbids the choice, it does nothing.
class NearGpu {
 public:
  NearGpu(const DeviceInfo& gpu, const Memory& memory);
  NearGpu(const NearGpu&) = delete;
  NearGpu& operator=(const NearGpu&) = delete;
  ~NearGpu();

 private:
  std::optional<cpu_set_t> former_processors_;
};

/// Narrows the calling thread's processors to those near the PCI `device`, a folder of sysfs. It does nothing if that
/// would leave fewer than two, since a thread that spins should not have to share the program's only core.
void keep_thread_near(const std::string& device);

}  // namespace tutti
