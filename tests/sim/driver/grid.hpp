// Runs a kernel's twin with a GPU's blocks and warps. Blocks start in order, as room allows.
#pragma once
#include "scheduler.hpp"
#include "twin.hpp"

namespace sim {

struct Launch {
  const Twin* twin;
  int gpu;
  int blocks;
  int warps;
  std::vector<std::byte> arguments;
};

Step run_grid(const Launch& launch);

/// That of the warp that is running.
const Launch& running_launch();

/// Whether the address is in the running warp's arguments or shared memory.
bool is_in_block(const void* address);

/// The running warp may have synchronised with another GPU or kernel.
void note_poll();
/// Whether an alias fence lies between all such synchronisation and the running warp.
bool has_fenced_aliases();

}  // namespace sim
