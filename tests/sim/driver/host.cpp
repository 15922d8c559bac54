#undef _FORTIFY_SOURCE
#include "host.hpp"

#include <dlfcn.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <utility>

#include "machine.hpp"

namespace sim {
namespace {

/// What this thread has last asked of the kernel. The real host may have one node, and few processors.
struct Wishes {
  std::uintptr_t bound_address = 0;
  int bound_node = 0;
  std::optional<cpu_set_t> processors;
};
thread_local Wishes wishes;

constexpr int kProcessorsPerNode = 8;

std::string redirected(const char* path) {
  const std::string_view name(path);
  const bool is_ours = name.starts_with("/sys/bus/pci/devices/") || name == "/proc/cpuinfo" || name == "/dev/nvidiactl";
  return is_ours ? machine().folder + path : path;
}

/// Not a guarded static, because a guard waits by way of syscall().
template <class Function>
Function* real(const char* name) {
  static constinit std::atomic<void*> found = nullptr;
  if (found == nullptr) found = dlsym(RTLD_NEXT, name);
  return reinterpret_cast<Function*>(found.load());
}

std::string inode_at(std::uintptr_t address) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::uintptr_t start = 0, end = 0;
    std::string skipped, inode;
    (std::istringstream(line) >> std::hex >> start).ignore() >> end >> skipped >> skipped >> skipped >> inode;
    if (start <= address && address < end) return inode;
  }
  return "0";
}

/// Pages follow their policy, or else the thread that first touches them. A free thread runs on node 0.
int node_wished_for(std::uintptr_t address) {
  if (std::exchange(wishes.bound_address, 0) == address) return wishes.bound_node;
  for (int processor = 0; wishes.processors && processor < CPU_SETSIZE; ++processor)
    if (CPU_ISSET(processor, &*wishes.processors)) return processor / kProcessorsPerNode;
  return 0;
}

long bind(std::uintptr_t address, long mode, const unsigned long* nodes) {
  errno = machine().has_defect("no-mbind") ? EPERM : mode != MPOL_PREFERRED || *nodes == 0 ? EINVAL : 0;
  if (errno != 0) return -1;
  wishes.bound_address = address;
  wishes.bound_node = std::countr_zero(*nodes);
  return 0;
}

}  // namespace

int place_pages(const void* address) {
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  const std::string note = machine().folder + "/pages/" + inode_at(start);
  std::error_code placed_already;
  std::filesystem::create_symlink(std::to_string(node_wished_for(start)), note, placed_already);
  return std::stoi(std::filesystem::read_symlink(note));
}

}  // namespace sim

using namespace sim;

#pragma GCC visibility push(default)
extern "C" {

char* realpath(const char* path, char* resolved) noexcept {
  return real<decltype(realpath)>("realpath")(redirected(path).c_str(), resolved);
}

char* __realpath_chk(const char* path, char* resolved, size_t /*room*/) { return realpath(path, resolved); }

int access(const char* path, int mode) noexcept {
  return real<decltype(access)>("access")(redirected(path).c_str(), mode);
}

/// File streams come through here.
FILE* fopen64(const char* path, const char* mode) {
  return real<FILE*(const char*, const char*)>("fopen64")(redirected(path).c_str(), mode);
}

int sched_setaffinity(pid_t /*thread*/, size_t /*bytes*/, const cpu_set_t* processors) noexcept {
  wishes.processors = *processors;
  return 0;
}

long syscall(long number, ...) noexcept {
  std::array<long, 6> words{};
  va_list arguments;
  va_start(arguments, number);
  for (long& word : words) word = va_arg(arguments, long);
  va_end(arguments);
  if (number == SYS_mbind)
    return bind(words[0], static_cast<int>(words[2]), reinterpret_cast<unsigned long*>(words[3]));
  return real<decltype(syscall)>("syscall")(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
}
#pragma GCC visibility pop
