#include "backend/cuda/nvml.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "base/immortal.hpp"
#include "base/text.hpp"

namespace tutti {
namespace {

// From nvml.h, which not every toolkit has. Zero is success, and also the status of a capability that is there.
using Handle = void*;
enum Capability : int { kRead, kWrite, kNvLink };
constexpr unsigned kMostNvLinks = 36;
struct PciInfo {
  char legacy_bus_id[16];
  unsigned domain, bus, device, device_id, subsystem_id;
  char bus_id[32];
};

struct FabricInfo {
  static constexpr unsigned char kCompleted = 3;

  unsigned version = sizeof(FabricInfo) | 2 << 24;
  std::array<std::uint8_t, 16> cluster{};
  int status = 0;
  unsigned clique = 0;
  unsigned char state = 0;
  unsigned health = 0;
};

class Nvml {
 public:
  /// A host with switches of its own has no cluster.
  std::optional<NvlinkDomain> domain(const std::string& name) const {
    Handle gpu = nullptr;
    FabricInfo info;
    if (!is_ready_ || !call("nvmlDeviceGetHandleByPciBusId_v2", name.c_str(), &gpu) ||
        !call("nvmlDeviceGetGpuFabricInfoV", gpu, &info) || info.state != FabricInfo::kCompleted || info.status != 0 ||
        info.cluster == FabricInfo().cluster)
      return {};
    return NvlinkDomain{info.cluster, info.clique};
  }

  std::optional<PeerAccess> access(const std::string& own, const std::string& peer) {
    const std::lock_guard lock(mutex_);
    const auto [answer, is_new] = answers_.try_emplace({own, peer});
    if (is_new) answer->second = ask(own, peer);
    return answer->second;
  }

 private:
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    void* const function = library_ != nullptr ? dlsym(library_, name) : nullptr;
    return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
  }

  std::optional<PeerAccess> ask(const std::string& own_name, const std::string& peer_name) {
    Handle own = nullptr, peer = nullptr;
    if (!is_ready_ || !call("nvmlDeviceGetHandleByPciBusId_v2", own_name.c_str(), &own) ||
        !call("nvmlDeviceGetHandleByPciBusId_v2", peer_name.c_str(), &peer))
      return {};
    if (is_partitioned(own) || is_partitioned(peer)) return PeerAccess{.is_allowed = false};
    std::array<int, 3> status{-1, -1, -1};
    const auto query = [&](Capability which) {
      return call("nvmlDeviceGetP2PStatus", own, peer, which, &status[which]);
    };
    if (!query(kRead) || !query(kWrite)) return {};
    PeerAccess access{.is_allowed = status[kRead] == 0 && status[kWrite] == 0};
    if (!query(kNvLink) || status[kNvLink] != 0) return access;

    const std::vector<std::string>& ends = far_ends(own);
    const auto direct = std::ranges::count(ends, peer_name);
    access.nvlink = PeerAccess::NvLink::Reported;
    access.all_nvlinks = static_cast<int>(ends.size());
    access.nvlinks = direct > 0 ? static_cast<int>(direct) : access.all_nvlinks;  // They lead to switches.
    return access;
  }

  bool is_partitioned(Handle gpu) const {
    unsigned current = 0, pending = 0;
    return call("nvmlDeviceGetMigMode", gpu, &current, &pending) && current != 0;
  }

  /// The PCI address that each active NVLink leads to.
  const std::vector<std::string>& far_ends(Handle gpu) {
    const auto [ends, is_new] = far_ends_.try_emplace(gpu);
    for (unsigned link = 0; is_new && link < kMostNvLinks; ++link) {
      int is_active = 0;
      PciInfo end{};
      if (!call("nvmlDeviceGetNvLinkState", gpu, link, &is_active) || is_active == 0) continue;
      call("nvmlDeviceGetNvLinkRemotePciInfo_v2", gpu, link, &end);
      ends->second.push_back(text("{:04x}:{:02x}:{:02x}.0", end.domain, end.bus, end.device));
    }
    return ends->second;
  }

  void* library_ = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  bool is_ready_ = call("nvmlInit_v2");
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::optional<PeerAccess>> answers_;
  std::map<Handle, std::vector<std::string>> far_ends_;
};

}  // namespace

std::optional<PeerAccess> ask_nvml(const DeviceInfo& own, const DeviceInfo& peer) {
  return immortal<Nvml>().access(own.pci_name.data(), peer.pci_name.data());
}

std::optional<NvlinkDomain> nvlink_domain_of(const DeviceInfo& gpu) {
  return immortal<Nvml>().domain(gpu.pci_name.data());
}

}  // namespace tutti
