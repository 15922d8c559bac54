// The stand-in for libnvidia-ml. Like the real one, it sees every GPU whatever CUDA_VISIBLE_DEVICES says.
#include <strings.h>

#include <atomic>
#include <cstdio>

#include "machine.hpp"

namespace {

using sim::Gpu;
using sim::machine;

// As in nvml.h.
enum Result {
  kSuccess = 0,
  kUninitialised = 1,
  kInvalidArgument = 2,
  kNotSupported = 3,
  kNotFound = 6,
  kNoDriver = 9,
  kWrongVersion = 25
};
enum Capability { kRead = 0, kWrite = 1, kNvLink = 2 };
enum Status { kOk = 0, kStatusNotSupported = 5 };
constexpr unsigned kMostLinks = 18;

struct PciInfo {
  char legacy_bus_id[16];
  unsigned domain, bus, device, device_id, subsystem_id;
  char bus_id[32];
};

struct FabricInfo {
  unsigned version;
  unsigned char cluster[16];
  Result status;
  unsigned clique;
  unsigned char state;
  unsigned health;
};
constexpr unsigned char kFabricCompleted = 3;

std::atomic<bool> initialised = false;

std::size_t number_of(const Gpu* gpu) { return gpu - machine().gpus.data(); }

}  // namespace

extern "C" {

Result nvmlInit_v2() { return (initialised = !machine().has_defect("no-nvml")) ? kSuccess : kNoDriver; }

Result nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, const Gpu** device) {
  if (!initialised) return kUninitialised;
  for (const Gpu& gpu : machine().gpus) {
    *device = &gpu;
    if (strcasecmp(gpu.bus_id.c_str(), bus_id) == 0) return kSuccess;
  }
  return kNotFound;
}

Result nvmlDeviceGetMigMode(const Gpu* gpu, unsigned* current, unsigned* pending) {
  *current = *pending = gpu->is_mig_instance ? 1 : 0;
  return gpu->architecture == 80 || gpu->architecture == 90 || gpu->architecture == 100 ? kSuccess : kNotSupported;
}

/// It knows whole GPUs only, so it says nothing of what MIG forbids.
Result nvmlDeviceGetP2PStatus(const Gpu* one, const Gpu* other, Capability capability, Status* status) {
  if (capability > kNvLink) return kInvalidArgument;
  const std::size_t peer = number_of(other);
  const bool has = capability == kNvLink ? one->nvlinks_to[peer] > 0 : one->peer_access[peer] || one->is_mig_instance;
  *status = has ? kOk : kStatusNotSupported;
  return kSuccess;
}

/// All domains are cliques of one cluster. A host with switches of its own reports a cluster of zeros.
Result nvmlDeviceGetGpuFabricInfoV(const Gpu* gpu, FabricInfo* info) {
  if (info->version != (sizeof *info | 2 << 24)) return kWrongVersion;
  if (gpu->architecture < 90 || !machine().has_nvswitch) return kNotSupported;
  *info = {info->version, {gpu->domain != 0}, kSuccess, static_cast<unsigned>(gpu->domain), kFabricCompleted};
  return kSuccess;
}

Result nvmlDeviceGetNvLinkState(const Gpu* gpu, unsigned link, unsigned* active) {
  if (gpu->nvlinks == 0) return kNotSupported;
  *active = static_cast<int>(link) < gpu->nvlinks ? 1 : 0;
  return link < kMostLinks ? kSuccess : kInvalidArgument;
}

Result nvmlDeviceGetNvLinkRemotePciInfo_v2(const Gpu* gpu, unsigned link, PciInfo* far_end) {
  *far_end = {.domain = ~0U, .bus = 0xff, .device = 0xff};  // A switch that the host cannot see.
  int links = 0;
  for (const Gpu& peer : machine().gpus) {
    if (machine().has_nvswitch || static_cast<int>(link) >= (links += gpu->nvlinks_to[number_of(&peer)])) continue;
    std::sscanf(peer.bus_id.c_str(), "%x:%x:%x", &far_end->domain, &far_end->bus, &far_end->device);
    break;
  }
  return static_cast<int>(link) < gpu->nvlinks ? kSuccess : kNotSupported;
}
}
