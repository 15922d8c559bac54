#include "rma/device_api/releases.hpp"

#include <bit>
#include <cstring>

#include "base/error.hpp"
#include "base/settings.hpp"

namespace tutti {
namespace {

/// What NVIDIA's device code multiplies by in order to divide.
std::uint32_t reciprocal(int divisor) {
  const auto value = static_cast<std::uint32_t>(divisor);
  return ~0U / value + (std::has_single_bit(value) ? 1 : 0);
}

// ---- The runs of fields that several releases share.

struct Stamp {
  unsigned magic;
  unsigned version;
};

struct Ranks {
  int rank;
  int ranks;
  std::uint32_t ranks_reciprocal;
  int lsa_rank;
  int lsa_size;
  std::uint32_t lsa_size_reciprocal;
  nccl_abi::WindowTable* window_table;
  ncclWindow_t resource_window;

  static Ranks of(const DeviceCommContents& comm) {
    return {comm.world.rank,   comm.world.ranks,    reciprocal(comm.world.ranks),
            comm.lsa.rank,     comm.lsa.ranks,      reciprocal(comm.lsa.ranks),
            comm.window_table, comm.resource_window};
  }
};

/// A copy of the start of the resource window's descriptor.
struct InlineWindow {
  void* host;
  std::byte* flat_base;
  int lsa_rank;
  int world_rank;
  std::uint32_t stride;
  std::uint32_t multimem_offset;
  std::array<std::uint32_t, 8> unused;

  static InlineWindow of(const DeviceCommContents& comm) {
    return {nullptr,         comm.resource_base,   comm.lsa.rank,
            comm.world.rank, comm.resource_stride, comm.resource_multimem_offset};
  }
};

struct PlainBarriers {
  nccl_abi::GinBarrier hybrid_dense;  // Unused before 2.30.5.
  void* multimem;
  nccl_abi::LsaBarrier lsa;
  nccl_abi::GinBarrier rail;

  static PlainBarriers of(const DeviceCommContents& comm) {
    return {comm.barriers.hybrid_dense, comm.multimem, comm.barriers.lsa, comm.barriers.rail};
  }
};

struct HybridBarriers {
  nccl_abi::LsaBarrier lsa;
  nccl_abi::GinBarrier rail;
  nccl_abi::GinBarrier world;

  static HybridBarriers of(const Barriers& all) { return {all.hybrid_lsa, all.hybrid_rail, all.world}; }
};

/// Tutti makes one connection, which holds all contexts.
struct GinConnections {
  std::array<void*, 4> contexts;
  int signals;
  int counters;
  std::uint64_t* signal_shadows;

  static GinConnections of(const DeviceCommContents& comm) {
    return {{comm.gin_contexts}, comm.gin.signals, comm.gin.counters, comm.signal_shadows};
  }
};

std::uint8_t connections_of(const DeviceCommContents& comm) { return comm.gin.contexts > 0 ? 1 : 0; }
std::uint8_t gin_type_of(const DeviceCommContents& comm) {
  return comm.gin.contexts > 0 ? NCCL_GIN_TYPE_PROXY : NCCL_GIN_TYPE_NONE;
}

// ---- ncclDevComm, named for the first release that has it.

struct Comm228 {
  Ranks ranks;
  InlineWindow resources;
  PlainBarriers barriers;
  std::array<std::byte, 64> gin;

  static Comm228 of(const DeviceCommContents& comm) {
    return {Ranks::of(comm), InlineWindow::of(comm), PlainBarriers::of(comm)};
  }
};

struct Comm229 {
  Comm228 start;
  std::array<std::byte, 16> gin;
  const void* abort_flag;

  static Comm229 of(const DeviceCommContents& comm) { return {Comm228::of(comm), {}, comm.abort_flag}; }
};

struct Comm230 {
  Stamp stamp;
  Ranks ranks;
  InlineWindow resources;
  PlainBarriers barriers;
  std::uint8_t connections;
  std::array<std::uint8_t, 4> gin_types;
  GinConnections gin;
  int contexts;
  bool connections_are_railed;
  bool signals_are_strong;
  bool contexts_are_railed;
  const void* abort_flag;
  HybridBarriers hybrid;

  static Comm230 of(const DeviceCommContents& comm) {
    return {.stamp = {NCCL_API_MAGIC, comm.version},
            .ranks = Ranks::of(comm),
            .resources = InlineWindow::of(comm),
            .barriers = PlainBarriers::of(comm),
            .connections = connections_of(comm),
            .gin_types = {gin_type_of(comm)},
            .gin = GinConnections::of(comm),
            .contexts = comm.gin.contexts,
            .connections_are_railed = comm.gin.stride > 1,
            .signals_are_strong = true,
            .contexts_are_railed = comm.gin.stride > 1,
            .abort_flag = comm.abort_flag,
            .hybrid = HybridBarriers::of(comm.barriers)};
  }
};

struct Comm231 {
  /// Compute fabric transport, which Tutti lacks: each rank is alone in its teams.
  struct Cft {
    int rank = 0;
    int size = 1;
    int multimem_rank = 0;
    int multimem_size = 1;
    std::uint32_t multimem_size_reciprocal = reciprocal(1);
    std::array<std::uint32_t, 2> endpoints{nccl_abi::kNoEndpoint, nccl_abi::kNoEndpoint};
    std::array<nccl_abi::LsaBarrier, 2> barriers{};
  };

  Stamp stamp;
  Ranks ranks;
  std::byte* resource_base;
  std::uint32_t resource_stride;
  std::uint32_t resource_multimem_offset;
  PlainBarriers barriers;
  std::uint8_t connections;
  std::uint8_t backend_index;
  std::array<std::uint8_t, 4> gin_types;
  GinConnections gin;
  int contexts;
  int connection_stride;
  int context_stride;
  bool signals_are_strong;
  const void* abort_flag;
  HybridBarriers hybrid;
  std::uint32_t connection_stride_reciprocal;
  Cft cft;

  static Comm231 of(const DeviceCommContents& comm) {
    return {.stamp = {NCCL_API_MAGIC, comm.version},
            .ranks = Ranks::of(comm),
            .resource_base = comm.resource_base,
            .resource_stride = comm.resource_stride,
            .resource_multimem_offset = comm.resource_multimem_offset,
            .barriers = PlainBarriers::of(comm),
            .connections = connections_of(comm),
            .gin_types = {gin_type_of(comm)},
            .gin = GinConnections::of(comm),
            .contexts = comm.gin.contexts,
            .connection_stride = comm.gin.stride,
            .context_stride = comm.gin.stride,
            .signals_are_strong = true,
            .abort_flag = comm.abort_flag,
            .hybrid = HybridBarriers::of(comm.barriers),
            .connection_stride_reciprocal = reciprocal(comm.gin.stride)};
  }
};

template <class Comm>
constexpr HeaderRelease release(unsigned first, unsigned last, std::size_t gin_context_bytes = 0) {
  return {first, last, sizeof(Comm), gin_context_bytes, [](const DeviceCommContents& contents, void* out) {
            const Comm comm = Comm::of(contents);
            std::memcpy(out, &comm, sizeof comm);
          }};
}

constexpr std::size_t kContextBeforeGets = offsetof(nccl_abi::GinContext, signal_offsets);
constexpr std::size_t kContextBeforeFlag = offsetof(nccl_abi::GinContext, any_signal_flushes_all_puts);

constexpr std::array kReleases{
    release<Comm228>(HeaderRelease::kUnversioned, HeaderRelease::kUnversioned),
    release<Comm228>(NCCL_VERSION(2, 29, 2), NCCL_VERSION(2, 29, 3)),
    release<Comm229>(NCCL_VERSION(2, 29, 5), NCCL_VERSION(2, 29, 7)),
    release<Comm230>(NCCL_VERSION(2, 30, 3), NCCL_VERSION(2, 30, 4), kContextBeforeGets),
    release<Comm230>(NCCL_VERSION(2, 30, 5), NCCL_VERSION(2, 30, 7), kContextBeforeFlag),
    release<Comm231>(NCCL_VERSION(2, 31, 2), NCCL_VERSION(2, 31, 2), kContextBeforeFlag),
    release<Comm231>(NCCL_VERSION(2, 32, 3), NCCL_VERSION(2, 32, 7), sizeof(nccl_abi::GinContext)),
};

}  // namespace

const HeaderRelease* HeaderRelease::find(unsigned version) {
  for (const HeaderRelease& release : kReleases)
    if (version >= release.first && version <= release.last) return &release;
  return nullptr;
}

const HeaderRelease& HeaderRelease::require(unsigned version) {
  const HeaderRelease* const found = find(version);
  if (found == nullptr)
    fail(ncclInvalidUsage,
         "the device code is for NCCL {}, whose layouts Tutti does not know. Compile it with the headers of a "
         "published release from {} to {}",
         describe_version(static_cast<int>(version)), describe_version(kReleases.front().first),
         describe_version(kReleases.back().last));
  return *found;
}

/// An unversioned one starts with a rank, which is never the magic number.
ncclWindow_t resource_window_of(const void* comm) {
  Stamp stamp{};
  Ranks ranks{};
  std::memcpy(&stamp, comm, sizeof stamp);
  std::memcpy(&ranks, static_cast<const std::byte*>(comm) + (stamp.magic == NCCL_API_MAGIC ? sizeof stamp : 0),
              sizeof ranks);
  return ranks.resource_window;
}

}  // namespace tutti
