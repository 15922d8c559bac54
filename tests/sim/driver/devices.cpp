// Devices and contexts.
#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <sstream>

#include "api.hpp"

namespace sim {
namespace {

struct Devices {
  std::optional<std::vector<int>> visible;  // Set by cuInit.
  std::map<CUdevice, CUcontext> primary;
};

thread_local std::vector<CUcontext> context_stack;

std::vector<int> read_visible_devices() {
  const std::vector<Gpu>& gpus = machine().gpus;
  std::vector<int> visible(gpus.size());
  std::iota(visible.begin(), visible.end(), 0);
  if (const char* const list = std::getenv("CUDA_VISIBLE_DEVICES")) {
    visible.clear();
    std::istringstream numbers(list);
    for (unsigned gpu = 0; numbers >> gpu && gpu < gpus.size(); numbers.ignore()) visible.push_back(gpu);
  }
  if (!visible.empty() && gpus[visible[0]].is_mig_instance) visible.resize(1);
  return visible;
}

const std::vector<int>& visible_devices() {
  const auto& visible = lasting<Devices>().visible;
  if (!visible) throw Refusal{CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called"};
  return *visible;
}

const Gpu& describe(CUdevice device) { return machine().gpus[gpu_of(device)]; }

void make_context(CUcontext* context, CUdevice device) {
  Handles<Context>::add(context, std::make_shared<Context>(Context{device, gpu_of(device), next_id()}));
}

int attribute_of(int number, CUdevice_attribute attribute) {
  constexpr int kFabricHandlesSupported = 128, kMulticastSupported = 132;
  const Gpu& gpu = machine().gpus[number];
  switch (static_cast<int>(attribute)) {
    case kFabricHandlesSupported:
      require(machine().driver_version >= 12030, CUDA_ERROR_INVALID_VALUE, "the driver knows no such attribute");
      return machine().has_fabric_handles(number);
    case kMulticastSupported:
      require(machine().driver_version >= 12010, CUDA_ERROR_INVALID_VALUE, "the driver knows no such attribute");
      return machine().has_multicast(number);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return gpu.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return gpu.architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return gpu.architecture % 10;
    case CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT:
      return gpu.architecture >= 90 ? 4 : 1;
    case CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
      return 1;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING:
      return 0;
    default:
      fail("device attribute " + std::to_string(attribute) + " is not simulated");
  }
}

}  // namespace

int gpu_of(CUdevice device) {
  require(device >= 0 && device < std::ssize(visible_devices()), CUDA_ERROR_INVALID_DEVICE, "there is no such device");
  return visible_devices()[device];
}

const Context& current_context() {
  require(!context_stack.empty(), CUDA_ERROR_INVALID_CONTEXT, "no context is current");
  return *Handles<Context>::find(context_stack.back());
}

}  // namespace sim

using namespace sim;

CUresult cuInit(unsigned /*flags*/) {
  return api([] {
    if (!lasting<Devices>().visible) lasting<Devices>().visible = read_visible_devices();
    require(!visible_devices().empty(), CUDA_ERROR_NO_DEVICE);
  });
}

CUresult cuDriverGetVersion(int* version) {
  return api([&] { *version = machine().driver_version; });
}

CUresult cuDeviceGetCount(int* count) {
  return api([&] { *count = static_cast<int>(visible_devices().size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return api([&] {
    gpu_of(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return api([&] { std::snprintf(name, length, "%s", describe(device).model.c_str()); });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return api([&] { std::ranges::fill(uuid->bytes, static_cast<char>(gpu_of(device) + 1)); });
}

/// In capitals, unlike sysfs.
CUresult cuDeviceGetPCIBusId(char* name, int length, CUdevice device) {
  return api([&] {
    std::snprintf(name, length, "%s", describe(device).bus_id.c_str());
    for (; *name != '\0'; ++name) *name = static_cast<char>(std::toupper(*name));
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return api([&] { *value = attribute_of(gpu_of(device), attribute); });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return api([&] { *can = describe(device).peer_access[gpu_of(peer)]; });
}

CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute attribute, CUdevice device, CUdevice peer) {
  return api([&] {
    require(device != peer, CUDA_ERROR_INVALID_DEVICE, "a device is not its own peer");
    if (attribute != CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED) fail("that P2P attribute is not simulated");
    *value = describe(device).nvlinks_to[gpu_of(peer)] > 0 || machine().has_defect("pcie-atomics");
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return api([&] {
    CUcontext& primary = lasting<Devices>().primary[device];
    if (primary == nullptr) make_context(&primary, device);
    *context = primary;
  });
}

extern "C" [[gnu::visibility("default")]] CUresult cuCtxCreate_v2(CUcontext* context, unsigned /*flags*/,
                                                                  CUdevice device) {
  return api([&] {
    make_context(context, device);
    context_stack.push_back(*context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = context_stack.empty() ? nullptr : context_stack.back();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (!context_stack.empty()) context_stack.pop_back();
  return context == nullptr ? CUDA_SUCCESS : cuCtxPushCurrent(context);
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return api([&] {
    Handles<Context>::find(context);
    context_stack.push_back(context);
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return api([&] {
    current_context();
    *context = context_stack.back();
    context_stack.pop_back();
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return api([&] { *device = current_context().device; });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return api([&] { *id = (context != nullptr ? *Handles<Context>::find(context) : current_context()).id; });
}
