#pragma once
#include "backend/cuda/gpu.hpp"

namespace tutti {

/// See Device::open_multicast.
std::unique_ptr<MulticastObject> open_gpu_multicast(Gpu& gpu, const MulticastShape& shape, const MemoryHandle& shared);

}  // namespace tutti
