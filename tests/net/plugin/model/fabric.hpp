// A model of an RDMA adapter for each rank of one machine, with a given rate and delay.
//
//   a rank's plugin --- receives, arrival times --- Fabric --- the peer's plugin
//          | copies                                    ^ copies done
//          '------------> the engine: a kernel in the process of adapter-model, which maps the ranks' GPU memory
//
// A call to CUDA takes longer than a message, so the kernel stays and polls. In a rank's own process it would hold up
// cudaFree, and a launch could queue behind the kernel that waits for its copy.
#pragma once
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace tutti::model {

using Clock = std::chrono::steady_clock;

inline constexpr int kMostRanks = 4;
inline constexpr int kWorkersPerRank = 8;
inline constexpr int kWorkers = kMostRanks * kWorkersPerRank;

/// A team of the engine's threads, and its queue.
struct alignas(64) Worker {
  static constexpr std::uint32_t kDepth = 16;
  /// The engine reads it in one load.
  struct alignas(16) Copy {
    std::uint32_t from, to;  ///< The engine's addresses.
    std::uint32_t bytes;
    std::uint32_t number;  ///< Counts from one, and is written last.
  };

  Copy copies[kDepth];
  alignas(64) std::uint32_t done;
};

/// What the engine sees of the fabric.
struct alignas(4096) Queues {
  Worker workers[kWorkers];
  std::uint32_t stop;
};

/// The engine's address of no memory, which stands for the host's.
inline constexpr std::uint32_t kOnHost = ~0U;

struct Arrival {
  std::size_t bytes;
  Clock::time_point time;
  int worker;
  std::uint32_t copy;  ///< Its number, or zero between host memory.
};

struct Connection {
  static constexpr std::uint64_t kSlots = 32;
  static constexpr std::size_t kLargestHostMessage = 1 << 20;

  /// The receiver writes the first half and the sender the second, each with the message's number last.
  struct Slot {
    alignas(64) std::uint32_t target;
    std::size_t room;
    Clock::time_point known_to_sender;
    std::atomic<std::uint64_t> posted;
    alignas(64) Arrival arrival;
    std::atomic<std::uint64_t> sent;
  };

  Slot slots[kSlots];
  std::byte host_messages[kSlots][kLargestHostMessage];
};

/// Of what one rank has received.
struct alignas(64) Totals {
  long host_messages, host_bytes;
  long gpu_messages, gpu_bytes;
  long late_copies;  ///< They ended after their message was due.
  Clock::duration lateness;
};

/// All processes map it. It starts as zeros, and most of its pages are never touched.
struct Fabric {
  static constexpr int kMostConnections = 64;

  Queues queues;
  double bytes_a_nanosecond;
  Clock::duration delay;
  std::atomic<int> ranks, connections_made;
  Totals totals[kMostRanks];
  Connection connections[kMostConnections];
};

}  // namespace tutti::model
