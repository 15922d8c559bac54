// The machine that this process appears to run on. tests/sim/machine.py lays it out in the folder $SIM_MACHINE.
#pragma once
#include <set>
#include <string>
#include <vector>

namespace sim {

/// A whole GPU, or one MIG instance.
struct Gpu {
  std::string bus_id;
  std::string model;
  int architecture = 0;
  int multiprocessors = 0;
  int nvlinks = 0;
  bool is_mig_instance = false;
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
};

[[gnu::visibility("default")]] const Machine& machine();

/// Says what rule was broken, and aborts.
[[noreturn]] void fail(const std::string& reason);

}  // namespace sim
