// The addresses that GPUs can reach. All of it is this process's own memory, and peers share it by memfd.
#pragma once
#include <bitset>
#include <cstdint>

#include "allocation.hpp"

namespace sim {

using Gpus = std::bitset<kMostGpus>;

/// Where memory lies: on a GPU, or on a NUMA node of the host.
struct Home {
  bool on_gpu;
  int number;
};

struct Mapping {
  enum class Kind { Allocated, Mapped, Registered };

  Kind kind;
  std::uintptr_t start;
  std::size_t bytes;
  Home home;
  Gpus granted;  ///< Those that may use it.
  unsigned long long id = next_id();
  std::shared_ptr<Allocation> allocation;  ///< If it is Mapped.

  bool holds(std::uintptr_t address) const { return address - start < bytes; }
  bool admits(int gpu) const { return granted[gpu]; }
  /// Null unless its addresses are multicast ones.
  Team* team() const { return allocation ? allocation->team.get() : nullptr; }
};

/// Mappings change only under this as well as the driver's lock, so either will do for reading them.
std::mutex& mappings_lock();

/// Null for pageable host memory, and for addresses with nothing behind them.
const Mapping* mapping_at(std::uintptr_t address);

std::map<std::string, int> count_memory();

}  // namespace sim
