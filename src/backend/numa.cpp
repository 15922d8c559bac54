#include "backend/numa.hpp"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <fstream>

namespace tutti {
namespace {

constexpr int kMostNodes = 1024;
constexpr int kWordBits = 8 * sizeof(unsigned long);

/// A preference, so that a full node does not fail the allocation.
bool prefer_node(const Memory& memory, int node) {
  std::array<unsigned long, kMostNodes / kWordBits> nodes{};
  nodes[node / kWordBits] = 1UL << node % kWordBits;
  return syscall(SYS_mbind, memory.data(), memory.size(), MPOL_PREFERRED, nodes.data(), kMostNodes + 1UL, 0U) == 0;
}

/// From a list such as "0-15,64-79".
cpu_set_t read_processors(const std::string& path) {
  cpu_set_t processors{};
  std::ifstream list(path);
  for (unsigned first = 0; list >> first; list.ignore()) {
    unsigned last = first;
    if (list.peek() == '-') list.ignore() >> last;
    for (; first <= last && first < CPU_SETSIZE; ++first) CPU_SET(first, &processors);
  }
  return processors;
}

}  // namespace

NearGpu::NearGpu(const DeviceInfo& gpu, const Memory& memory) {
  int node = -1;
  if (!(std::ifstream(gpu.sysfs_path() + "/numa_node") >> node) || node < 0 || node >= kMostNodes) return;
  if (prefer_node(memory, node)) return;
  // Containers usually forbid mbind. Pages then come from the node on which the thread runs.
  const cpu_set_t near = read_processors(gpu.sysfs_path() + "/local_cpulist");
  cpu_set_t former{};
  if (sched_getaffinity(0, sizeof former, &former) == 0 && sched_setaffinity(0, sizeof near, &near) == 0)
    former_processors_ = former;
}

NearGpu::~NearGpu() {
  if (former_processors_) sched_setaffinity(0, sizeof *former_processors_, &*former_processors_);
}

void keep_thread_near(const std::string& device) {
  cpu_set_t near = read_processors(device + "/local_cpulist"), allowed{};
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  CPU_AND(&near, &near, &allowed);
  if (CPU_COUNT(&near) >= 2) sched_setaffinity(0, sizeof near, &near);
}

}  // namespace tutti
