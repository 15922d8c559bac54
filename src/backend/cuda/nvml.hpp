// NVIDIA's management library, opened at run time. Unlike CUDA, it sees the GPUs that CUDA_VISIBLE_DEVICES hides.
#pragma once
#include "backend/device.hpp"

namespace tutti {

/// Nothing if NVML is absent, or cannot see both GPUs. It is asked about each pair once.
std::optional<PeerAccess> ask_nvml(const DeviceInfo& own, const DeviceInfo& peer);

}  // namespace tutti
