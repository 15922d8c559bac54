// NVIDIA's management library, opened at run time. Unlike CUDA, it sees the GPUs that CUDA_VISIBLE_DEVICES hides.
#pragma once
#include "backend/device.hpp"

namespace tutti {

/// Nothing if NVML is absent, or cannot see both GPUs. It is asked about each pair once.
std::optional<PeerAccess> ask_nvml(const DeviceInfo& own, const DeviceInfo& peer);

/// Nothing if NVML is absent, or the GPU's NVLinks do not leave its host.
std::optional<NvlinkDomain> nvlink_domain_of(const DeviceInfo& gpu);

}  // namespace tutti
