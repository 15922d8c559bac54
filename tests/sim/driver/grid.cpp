#include "grid.hpp"

#include <algorithm>
#include <atomic>
#include <list>

#include "fiber.hpp"
#include "inspect.hpp"
#include "traffic.hpp"

namespace sim {
namespace {

/// At 64 registers a thread.
constexpr int kWarpsPerMultiprocessor = 32;
/// Shared memory starts with no particular contents.
constexpr std::byte kRubbish{0xa5};

std::atomic<int> resident_limit = 0;

struct Occupancy {
  int blocks = 0;
  int warps = 0;
};

Occupancy& occupancy_of(int gpu) { return lasting<std::map<int, Occupancy>>()[gpu]; }

class Block;
Block* running_block = nullptr;

class Block {
 public:
  static bool has_room(const Launch& launch) {
    const Occupancy& taken = occupancy_of(launch.gpu);
    return (resident_limit == 0 || taken.blocks < resident_limit) &&
           taken.warps + launch.warps <= machine().gpus[launch.gpu].multiprocessors * kWarpsPerMultiprocessor;
  }

  Block(const Launch& launch, int index) : launch(launch), live_(launch.warps) {
    occupy(1);
    for (int warp = 0; warp < launch.warps; ++warp)
      warps_.push_back({&Fiber::start([this, index, warp] {
        this->launch.twin->run(index, this->launch.blocks, warp, this->launch.arguments.data());
      })});
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { occupy(-1); }

  /// Runs each warp until it waits. Returns whether all have ended.
  bool step() {
    running_block = this;
    for (running_warp = 0; running_warp < launch.warps; ++running_warp) {
      Warp& warp = warps_[running_warp];
      if (warp.fiber == nullptr || warp.at_barrier || !warp.fiber->resume()) continue;
      warp.fiber = nullptr;
      --live_;
      note_progress();
    }
    if (arrived_ == live_) release_barrier();
    return live_ == 0;
  }

  void yield() { warps_[running_warp].fiber->yield(); }

  bool sync(bool vote) {
    votes_ &= vote;
    ++arrived_;
    warps_[running_warp].at_barrier = true;
    yield();
    return verdict_;
  }

  /// The latest of the block's polls that a warp comes after, and the latest that a fence has covered for it. The
  /// kernel's start counts as the first.
  struct Knowledge {
    std::uint64_t poll = 1;
    std::uint64_t fenced = 0;
  };
  Knowledge& knowledge() { return warps_[running_warp].knowledge; }

  const Launch& launch;
  std::uint64_t polls = 1;
  int running_warp = 0;
  std::vector<std::byte> shared;

 private:
  struct Warp {
    Fiber* fiber;  // Null once it has ended.
    bool at_barrier = false;
    Knowledge knowledge;
  };

  void occupy(int blocks) {
    occupancy_of(launch.gpu).blocks += blocks;
    occupancy_of(launch.gpu).warps += blocks * launch.warps;
  }

  void release_barrier() {
    verdict_ = votes_;
    votes_ = true;
    arrived_ = 0;
    Knowledge all;
    for (const Warp& warp : warps_)
      all = {std::max(all.poll, warp.knowledge.poll), std::max(all.fenced, warp.knowledge.fenced)};
    for (Warp& warp : warps_) warp = {warp.fiber, false, all};
  }

  std::vector<Warp> warps_;
  int live_;
  int arrived_ = 0;
  bool votes_ = true;
  bool verdict_ = true;
};

struct Grid {
  Launch launch;
  std::list<Block> resident;
  int started = 0;

  bool step() {
    forget_recent_mappings();
    while (started < launch.blocks && Block::has_room(launch)) resident.emplace_back(launch, started++);
    for (auto block = resident.begin(); block != resident.end();)
      block = block->step() ? resident.erase(block) : std::next(block);
    return started == launch.blocks && resident.empty();
  }
};

bool holds(const std::vector<std::byte>& bytes, const void* address) {
  return address >= bytes.data() && address < bytes.data() + bytes.size();
}

}  // namespace

Step run_grid(const Launch& launch) {
  return [grid = std::make_shared<Grid>(Grid{launch})] { return grid->step(); };
}

void limit_resident_blocks(int blocks) { resident_limit = blocks; }

const Launch& running_launch() { return running_block->launch; }

bool is_in_block(const void* address) {
  return holds(running_block->launch.arguments, address) || holds(running_block->shared, address);
}

void note_poll() { running_block->knowledge().poll = ++running_block->polls; }
void fence_aliases() { running_block->knowledge().fenced = running_block->knowledge().poll; }
bool has_fenced_aliases() { return running_block->knowledge().fenced == running_block->knowledge().poll; }

int warp_in_block() { return running_block->running_warp; }
int warps_in_block() { return running_block->launch.warps; }
bool sync_block(bool vote) { return running_block->sync(vote); }
void let_others_run() { running_block->yield(); }

std::byte* shared_memory(std::size_t bytes) {
  if (running_block->shared.empty()) running_block->shared.assign(bytes, kRubbish);
  if (running_block->shared.size() != bytes) fail("only one BlockShared type a kernel is simulated");
  return running_block->shared.data();
}

}  // namespace sim
