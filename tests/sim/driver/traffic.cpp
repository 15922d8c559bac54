#include "traffic.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "fiber.hpp"
#include "grid.hpp"
#include "inspect.hpp"
#include "memory.hpp"
#include "multicast.hpp"

namespace sim {
namespace {

constexpr int kMostNodes = 16;
constexpr int kSwitch = kMostGpus + kMostNodes;
constexpr int kEnds = kSwitch + 1;  // The GPUs, then the NUMA nodes, then the switch.

/// Bytes by source and destination, in a file that all of the machine's processes share. machine.py reads it.
using Counts = std::array<std::array<std::atomic<std::uint64_t>, kEnds>, kEnds>;

Counts& counts() {
  static Counts* const mapped = [] {
    const int file = open((machine().folder + "/traffic").c_str(), O_RDWR | O_CLOEXEC);
    void* const address = mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (address == MAP_FAILED) fail("cannot map the traffic counts");
    close(file);
    return static_cast<Counts*>(address);
  }();
  return *mapped;
}

const Mapping* recent = nullptr;

[[noreturn]] void fail_in_kernel(const std::string& what) {
  const Launch& launch = running_launch();
  fail(std::string(launch.twin->name) + " on GPU " + std::to_string(launch.gpu) + " " + what);
}

const Mapping& granted_mapping(std::uintptr_t address) {
  if (recent != nullptr && recent->holds(address)) return *recent;
  recent = mapping_at(address);
  if (recent == nullptr) fail_in_kernel("touches an address that is not mapped");
  if (!recent->admits(running_launch().gpu)) fail_in_kernel("touches memory to which it was not granted access");
  return *recent;
}

bool is_over_nvlink(int gpu, Home home) { return home.on_gpu && machine().gpus[gpu].nvlinks_to[home.number] > 0; }

/// Polls are left out of the counts, since their number depends on timing.
bool travel(Home home, std::size_t bytes, Access access) {
  const int gpu = running_launch().gpu, end = home.on_gpu ? home.number : kMostGpus + home.number;
  if (end == gpu) return true;
  if (access == Access::Poll) {
    if (home.on_gpu) fail_in_kernel("polls across a link, in GPU " + std::to_string(end) + "'s memory");
    return true;
  }
  (access == Access::Store ? counts()[gpu][end] : counts()[end][gpu]).fetch_add(bytes, std::memory_order_relaxed);
  if (!home.on_gpu && access == Access::Store && bytes > 4096 && machine().has_defect("slow-host-stores", gpu))
    usleep(bytes / 16);
  if (!home.on_gpu) return true;
  if (machine().gpus[gpu].host != machine().gpus[end].host)
    return access != Access::Store || !machine().has_defect("fabric-stores-vanish", gpu);
  if (is_over_nvlink(gpu, home)) return true;
  return !machine().has_defect(access == Access::Store ? "peer-stores-vanish" : "peer-loads-fail");
}

struct Member {
  int gpu;
  std::byte* memory;
};

/// What a multicast address stands for, from the running GPU's own onwards.
std::vector<Member> members_at(const void* address, std::size_t bytes) {
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  const Mapping& mapping = granted_mapping(at);
  if (mapping.team() == nullptr) fail_in_kernel("uses multimem at an ordinary address");
  if (at % 16 != 0) fail_in_kernel("uses multimem at a misaligned address");
  if (!has_fenced_aliases()) fail_in_kernel("uses multimem with no alias fence since it last synchronised");
  std::vector<Member> members;
  for (const int gpu : mapping.team()->members()) {
    const std::span<std::byte> memory = mapping.team()->memory_at(gpu, at - mapping.start);
    if (memory.size() < bytes) fail_in_kernel("uses multimem where GPU " + std::to_string(gpu) + " has bound nothing");
    members.push_back({gpu, memory.data()});
  }
  std::ranges::sort(members, {}, [](Member one) { return (one.gpu - running_launch().gpu + kMostGpus) % kMostGpus; });
  return members;
}

}  // namespace

std::vector<const std::byte*> load_from_all(const void* address, std::size_t bytes) {
  const int gpu = running_launch().gpu;
  std::vector<const std::byte*> terms;
  for (const Member& member : members_at(address, bytes)) {
    counts()[member.gpu][kSwitch] += bytes;
    terms.push_back(member.memory);
  }
  counts()[kSwitch][gpu] += bytes;
  if (machine().has_defect("switch-drops-a-term", gpu)) terms.pop_back();
  return terms;
}

void store_to_all(void* address, const void* from, std::size_t bytes) {
  note_progress();
  counts()[running_launch().gpu][kSwitch] += bytes;
  for (const Member& member : members_at(address, bytes)) {
    counts()[kSwitch][member.gpu] += bytes;
    if (!machine().has_defect("multicast-stores-vanish", member.gpu)) std::memcpy(member.memory, from, bytes);
  }
}

void forget_recent_mappings() { recent = nullptr; }

bool reach(const void* address, std::size_t bytes, Access access) {
  if (Fiber::is_on_a_stack(address) || is_in_block(address)) return true;
  if (access == Access::Store) note_progress();
  if (access == Access::Poll) note_poll();
  bool arrives = true;
  for (auto at = reinterpret_cast<std::uintptr_t>(address); bytes > 0;) {
    const Mapping& mapping = granted_mapping(at);
    if (mapping.team() != nullptr) fail_in_kernel("makes an ordinary access at a multicast address");
    const std::size_t part = std::min(bytes, mapping.start + mapping.bytes - at);
    arrives &= travel(mapping.home, part, access);
    at += part;
    bytes -= part;
  }
  return arrives;
}

void store_line(const void* slot, std::size_t padding) {
  const int gpu = running_launch().gpu;
  const Home home = granted_mapping(reinterpret_cast<std::uintptr_t>(slot)).home;
  if (!(home.on_gpu && home.number == gpu) && !is_over_nvlink(gpu, home))
    fail_in_kernel("stores a 128-byte line over a link that may split it");
  travel(home, padding, Access::Store);
}

/// PCIe answers a failed read with ones.
void* copy(void* to, const void* from, std::size_t bytes) {
  const bool loads = reach(from, bytes, Access::Load);
  if (!reach(to, bytes, Access::Store)) return to;
  return loads ? std::memmove(to, from, bytes) : std::memset(to, 0xff, bytes);
}

void reset_traffic() {
  for (auto& row : counts())
    for (auto& count : row) count = 0;
}

}  // namespace sim
