// Chooses the backend.
#include "backend/device.hpp"

#include <unistd.h>

#include "backend/host_device.hpp"
#include "base/error.hpp"

#ifdef TUTTI_CUDA
#include "backend/cuda/cuda_device.hpp"
#include "backend/cuda/gpu.hpp"
#endif

namespace tutti {

/// The second is WSL's.
bool has_gpu_driver() { return access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0; }

namespace {

#ifndef TUTTI_CUDA
bool cuda_sees_no_gpu() { return false; }
int gpu_count() { return 0; }

std::shared_ptr<Device> open_cuda_device(std::optional<int> /*ordinal*/) {
  fail(ncclSystemError,
       "this build of Tutti has no cuda backend, because nvcc was not found. Rebuild it with the CUDA toolkit, or set "
       "TUTTI_BACKEND=host if all buffers are in host memory");
}
#endif

}  // namespace

/// A GPU with an unusable CUDA is an error. Falling back would hand device pointers to the CPU.
std::shared_ptr<Device> Device::open(std::optional<Backend> backend, std::optional<int> ordinal) {
  if (!backend) backend = has_gpu_driver() && !cuda_sees_no_gpu() ? Backend::Cuda : Backend::Host;
  return backend == Backend::Cuda ? open_cuda_device(ordinal) : std::make_shared<HostDevice>();
}

std::unique_ptr<MulticastObject> Device::open_multicast(const MulticastShape& /*shape*/,
                                                        const MemoryHandle& /*shared*/) {
  fail(ncclInternalError, "this backend has no multicast");
}

int Device::count_gpus(std::optional<Backend> backend) {
  return open(backend)->info().backend == Backend::Cuda ? gpu_count() : 0;
}

}  // namespace tutti
