// The machine that this process appears to run on. tests/sim/machine.py lays it out in the folder $SIM_MACHINE.
#pragma once
#include <set>
#include <string>
#include <vector>

namespace sim {

inline constexpr int kMostGpus = 72;

/// A whole GPU, or one MIG instance.
struct Gpu {
  std::string bus_id;
  std::string model;
  int architecture = 0;
  int multiprocessors = 0;
  int nvlinks = 0;
  bool is_mig_instance = false;
  int host = 0;
  int domain = 0;                ///< Its NVLink domain, from 1. Zero if its links do not leave the host.
  std::vector<int> nvlinks_to;   ///< By GPU.
  std::vector<int> peer_access;  ///< By GPU.
};

struct Machine {
  std::string folder;
  int driver_version = 0;  ///< 12020 for CUDA 12.2.
  bool has_nvswitch = false;
  std::set<std::string> defects;
  std::vector<Gpu> gpus;

  bool has_defect(const char* name) const { return defects.contains(name); }
  bool has_defect(const std::string& name, int gpu) const {
    return !defects.empty() && (defects.contains(name) || defects.contains(name + '@' + std::to_string(gpu)));
  }
  bool has_fabric_handles(int gpu) const { return gpus[gpu].architecture >= 90 && driver_version >= 12030; }
  bool has_multicast(int gpu) const { return gpus[gpu].architecture >= 90 && has_nvswitch && driver_version >= 12010; }
};

[[gnu::visibility("default")]] const Machine& machine();

/// Says what rule was broken, and aborts.
[[noreturn]] void fail(const std::string& reason);

}  // namespace sim
