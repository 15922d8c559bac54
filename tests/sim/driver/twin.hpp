// A kernel's twin is its source compiled for the CPU, with one thread standing for each warp. The headers in twins/
// take the place of the library's own, and send a twin's barriers, waits, loads and stores here.
#pragma once
#include <cstddef>
#include <initializer_list>
#include <vector>

namespace sim {

struct Twin {
  const char* name;
  void (*run)(int block, int blocks, int warp, const void* arguments);
  std::size_t argument_bytes;
  int most_warps;
};

/// Tells the driver which twins stand for the kernels of a fat binary.
struct TwinModule {
  TwinModule(const char* fat_binary, std::initializer_list<Twin> twins);

  const char* fat_binary;
  std::vector<Twin> twins;
};

// The rest are for the warp that is running.
int warp_in_block();
int warps_in_block();
/// Returns whether all of the block's warps voted true.
bool sync_block(bool vote);
void let_others_run();
std::byte* shared_memory(std::size_t bytes);

enum class Access {
  Load,
  Store,
  Poll,  ///< An atomic load.
};

/// Checks and counts an access. Returns false if the machine loses it.
bool reach(const void* address, std::size_t bytes, Access access);
/// Checks that a line packet would arrive whole. A GPU stores `padding` bytes more than the twin does.
void store_line(const void* slot, std::size_t padding);
void* copy(void* to, const void* from, std::size_t bytes);

// At a multicast address.
/// Each member's bytes, in an order that depends on who asks.
std::vector<const std::byte*> load_from_all(const void* address, std::size_t bytes);
void store_to_all(void* address, const void* from, std::size_t bytes);
void fence_aliases();

}  // namespace sim
