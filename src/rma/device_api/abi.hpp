// The structs that kernels compiled with NVIDIA's device headers read, and that are the same in every release or only
// grow. Those that differ are in releases.cpp. tests/device_api runs each release's own device code over them.
#pragma once
#include <nccl.h>

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>

namespace tutti::nccl_abi {

/// Strides between the members of an LSA team are multiples of this.
inline constexpr std::size_t kStrideUnit = std::size_t{1} << 32;
/// A resource buffer's handle is its offset in these units.
inline constexpr std::size_t kResourceUnit = 128;
/// A window's multicast address lies so many of these from its team's.
inline constexpr std::size_t kMultimemUnit = 4096;
inline constexpr int kUnreachablePeer = INT_MIN;
inline constexpr std::uint32_t kNoEndpoint = ~0U;

/// ncclTeam.
struct Team {
  int ranks;
  int rank;
  int stride;
};

/// What an ncclWindow_t points to.
struct Window {
  void* host;
  std::byte* flat_base;  ///< Of the LSA team's first member.
  int lsa_rank;
  int world_rank;
  std::uint32_t stride;
  std::uint32_t multimem_offset;
  std::uint32_t gin_offset;
  std::uint32_t flags;
  std::array<std::uint64_t, 4> gin_handles;  ///< By connection. GIN descriptors name the window by one.
  void* gin_segments;                        ///< Read only if there are several.
  int segments = 1;
  int cft_rank;
  std::uint32_t cft_endpoint = kNoEndpoint;
  const int* peer_offsets;  ///< By rank: from `flat_base`, in stride units.
};

/// A list that ncclFindWindow searches.
struct WindowTable {
  struct Entry {
    const std::byte* base;
    std::size_t bytes;
    ncclWindow_t window;
  };
  static constexpr int kEntries = 32;

  Entry entries[kEntries];
  WindowTable* next;
};

struct LsaBarrier {
  std::uint32_t buffer;
  int count;
};

struct GinBarrier {
  std::uint32_t first_signal;
  std::uint32_t unused;
};

/// ncclLLA2AHandle.
struct PacketAllToAll {
  std::uint32_t buffer;
  std::uint32_t slots;
};

/// ncclDevResourceRequirements.
struct ResourceRequirement {
  const ResourceRequirement* next;
  std::size_t bytes;
  std::size_t alignment;
  std::uint32_t* out_buffer;
  int signals;
  int counters;
  std::uint32_t* out_first_signal;
  std::uint32_t* out_first_counter;
};

struct TeamRequirement {
  const TeamRequirement* next;
  Team team;
  bool multimem;
  std::byte** out_multimem;
};

/// A slot of a GIN queue. Bit 0 of each word says that the word has arrived.
using GinSlot = std::array<std::uint64_t, 16>;

/// ncclGinProxyGpuCtx_t. Older releases have only its first fields, and so space their contexts more closely.
struct GinContext {
  int peers;
  std::uint32_t queue_slots;
  GinSlot* queues;
  std::uint32_t* produced;  ///< By peer, followed by as many cached copies of `consumed`.
  std::uint32_t* consumed;
  std::uint64_t* counters;
  std::uint64_t* signals;
  std::uint64_t* signal_offsets;  ///< Each signal's value when it was last reset.
  std::uint32_t* last_issued_get;
  std::uint32_t* last_visible_get;
  bool any_signal_flushes_all_puts;
};

}  // namespace tutti::nccl_abi
