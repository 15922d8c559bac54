#include "rma/device_api/requirements.hpp"

#include <cstring>

namespace tutti {
namespace {

constexpr int kMostContexts = 1024;
constexpr int kMostSignals = 1 << 23;  // A GIN descriptor has 23 bits for a counter, and 24 for a signal.
constexpr std::size_t kMostBufferBytes = std::size_t{1} << 38;  // Handles have 32 bits.
constexpr int kLongestList = 1 << 16;

enum class GinConnection : int { None, Full, Rail, Stride, Array };

/// ncclDevCommRequirements. Releases only append to it, except that those of 2.28 lack the first three fields.
struct Requirements {
  std::size_t size;
  unsigned magic;
  unsigned version;
  const nccl_abi::ResourceRequirement* resources;
  const nccl_abi::TeamRequirement* teams;
  std::uint8_t multimem;
  int hybrid_barriers;
  int lsa_barriers;
  int rail_barriers;
  std::array<int, 2> unused_by_nccl;
  std::uint8_t forces_gin;
  int contexts;
  int signals;
  int counters;
  // From 2.29.5.
  GinConnection connection;
  std::array<int, 3> hints;
  // From 2.30.
  int world_barriers;
  std::array<std::uint8_t, 2> needs_strong_and_window_signals;
  // From 2.31.
  int stride;
  int gin_type;
  std::uint8_t is_compiled_at_run_time;
  int cft_capabilities;
};

/// Where a later release has its magic number, 2.28 has an aligned pointer.
Requirements copy_of(const void* theirs) {
  constexpr std::size_t kHeader = offsetof(Requirements, resources);
  Requirements ours{};
  std::memcpy(&ours, theirs, kHeader);
  if (ours.magic == NCCL_API_MAGIC) {
    std::memcpy(&ours, theirs, std::min(ours.size, sizeof ours));
  } else {
    std::memcpy(reinterpret_cast<std::byte*>(&ours) + kHeader, theirs, offsetof(Requirements, connection) - kHeader);
    ours.version = HeaderRelease::kUnversioned;
  }
  return ours;
}

int checked_count(int count, const char* what) {
  if (count < 0 || count > kMostSignals)
    fail(ncclInvalidArgument, "the number of {} is {}; it must be from 0 to {}", what, count, kMostSignals);
  return count;
}

template <class Node, class Visit>
void for_each_in_list(const Node* node, const Visit& visit) {
  for (int length = 1; node != nullptr; node = node->next, ++length) {
    if (length > kLongestList)
      fail(ncclInvalidArgument, "a list of requirements has more than {} entries, or is a cycle", kLongestList);
    visit(*node);
  }
}

/// Returns whether any team asks for it.
bool grant_multimem(const Requirements& asked, const LsaTeam& team) {
  bool is_needed = false;
  const auto grant = [&](const nccl_abi::TeamRequirement& wish) {
    if (!wish.multimem) return;
    if (team.multimem == nullptr)
      fail(ncclInvalidArgument,
           "reqs asks for multimem, which this communicator lacks, as ncclCommQueryProperties reports. It needs an "
           "NVSwitch and TUTTI_MULTICAST=1");
    if (wish.team.ranks != team.size || wish.team.stride != 1)
      fail(ncclInvalidArgument, "reqs asks for multimem in a team of {} ranks; only the LSA team of {} has it",
           wish.team.ranks, team.size);
    if (wish.out_multimem != nullptr) *wish.out_multimem = team.multimem;
    is_needed = true;
  };
  grant({.team = team.lsa(), .multimem = asked.multimem != 0});
  for_each_in_list(asked.teams, grant);
  return is_needed;
}

void refuse_what_is_absent(const Requirements& asked) {
  if (asked.cft_capabilities != 0)
    fail(ncclInvalidArgument, "reqs asks for CFT, which Tutti lacks, as ncclCommQueryProperties reports");
  if (asked.gin_type != NCCL_GIN_TYPE_NONE && asked.gin_type != NCCL_GIN_TYPE_PROXY)
    fail(ncclInvalidArgument, "reqs.ginType is {}; Tutti has only NCCL_GIN_TYPE_PROXY", asked.gin_type);
}

/// A list of peers gets them all.
int gin_stride(const Requirements& asked, const LsaTeam& team) {
  if (asked.connection < GinConnection::None || asked.connection > GinConnection::Array)
    fail(ncclInvalidArgument, "reqs.ginConnectionType is {}; it must be from 0 to 4",
         static_cast<int>(asked.connection));
  if (asked.forces_gin != 0) return 1;
  if (asked.connection == GinConnection::Rail) return team.size;
  if (asked.connection != GinConnection::Stride) return 1;
  if (asked.stride < 1 || team.size % asked.stride != 0)
    fail(ncclInvalidArgument, "reqs.ginCustomStride is {}; it must divide the LSA team's {} ranks", asked.stride,
         team.size);
  return asked.stride;
}

void add(DeviceCommRequest& request, const nccl_abi::ResourceRequirement& resource) {
  if (resource.bytes > kMostBufferBytes || resource.alignment > kMostBufferBytes ||
      request.buffer_bytes > kMostBufferBytes - resource.bytes)
    fail(ncclInvalidArgument, "the resource buffers need more than {} bytes, which is the limit", kMostBufferBytes);
  const std::size_t alignment = round_up(std::max<std::size_t>(resource.alignment, 1), nccl_abi::kResourceUnit);
  const std::size_t offset = round_up(request.buffer_bytes, alignment);
  GinShape& gin = request.gin;
  if (resource.out_buffer != nullptr)
    *resource.out_buffer = static_cast<std::uint32_t>(offset / nccl_abi::kResourceUnit);
  if (resource.out_first_signal != nullptr) *resource.out_first_signal = gin.signals;
  if (resource.out_first_counter != nullptr) *resource.out_first_counter = gin.counters;
  request.buffer_bytes = offset + resource.bytes;
  gin.signals = checked_count(gin.signals + checked_count(resource.signals, "GIN signals"), "GIN signals");
  gin.counters = checked_count(gin.counters + checked_count(resource.counters, "GIN counters"), "GIN counters");
}

void add_gin(DeviceCommRequest& request, const Requirements& asked, const LsaTeam& team) {
  const int stride = gin_stride(asked, team);
  if (asked.world_barriers > 0 && stride > 1)
    fail(ncclInvalidArgument, "reqs.worldGinBarrierCount needs NCCL_GIN_CONNECTION_FULL");
  Barriers& barriers = request.barriers;
  const nccl_abi::Team connected{team.world.ranks / stride, team.world.rank / stride, stride};
  add(request, lsa_barrier_requirement(team.lsa(), asked.hybrid_barriers, barriers.hybrid_lsa));
  add(request, gin_barrier_requirement(team.rail(), asked.hybrid_barriers, barriers.hybrid_rail));
  add(request, gin_barrier_requirement(connected, asked.hybrid_barriers, barriers.hybrid_dense));
  add(request, gin_barrier_requirement(team.rail(), asked.rail_barriers, barriers.rail));
  add(request, gin_barrier_requirement(team.world, asked.world_barriers, barriers.world));
  GinShape& gin = request.gin;
  if (asked.forces_gin == 0 && asked.connection == GinConnection::None && gin.signals + gin.counters == 0) return;
  gin.contexts = std::clamp(asked.contexts, 1, kMostContexts);  // NCCL calls it a hint.
  gin.stride = stride;
}

/// Before 2.30, a barrier that spans teams is an LSA barrier and a GIN barrier of the same index.
void refuse_gin(const DeviceCommRequest& request, const Requirements& asked, const LsaTeam& team) {
  const bool barriers_span_teams = team.rail().ranks > 1 && (asked.hybrid_barriers > 0 || asked.rail_barriers > 0);
  const bool connects = asked.forces_gin != 0 || (asked.connection != GinConnection::None && asked.hybrid_barriers > 0);
  if (!barriers_span_teams && !connects && request.gin.signals + request.gin.counters == 0) return;
  fail(ncclInvalidUsage, "the device code asks for GIN, which needs the headers of NCCL 2.30 or later. {}",
       request.version == HeaderRelease::kUnversioned
           ? "It has those of 2.28, or reqs was not set up with NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER"
           : "It has those of " + describe_version(static_cast<int>(request.version)));
}

}  // namespace

DeviceCommRequest read_requirements(const void* requirements, const LsaTeam& team, unsigned runtime_version) {
  const Requirements asked = copy_of(requirements);
  const unsigned version = asked.is_compiled_at_run_time != 0 ? runtime_version : asked.version;
  DeviceCommRequest request{version, &HeaderRelease::require(version)};
  refuse_what_is_absent(asked);
  request.needs_multimem = grant_multimem(asked, team);

  add(request, {.signals = asked.signals, .counters = asked.counters});  // First, since their ids start at zero.
  for_each_in_list(asked.resources, [&](const nccl_abi::ResourceRequirement& resource) { add(request, resource); });
  const bool has_gin = request.release->has_gin();
  const int lsa_barriers = has_gin ? asked.lsa_barriers : std::max(asked.lsa_barriers, asked.hybrid_barriers);
  add(request, lsa_barrier_requirement(team.lsa(), lsa_barriers, request.barriers.lsa));
  has_gin ? add_gin(request, asked, team) : refuse_gin(request, asked, team);
  return request;
}

/// A barrier has two epochs, an inbox for multimem, and an inbox for each member.
nccl_abi::ResourceRequirement lsa_barrier_requirement(nccl_abi::Team team, int barriers, nccl_abi::LsaBarrier& handle) {
  handle.count = checked_count(barriers, "barriers");
  const std::size_t words = std::size_t{3} + checked_count(team.ranks, "ranks in the team");
  return {.bytes = barriers * words * sizeof(std::uint32_t),
          .alignment = sizeof(std::uint32_t),
          .out_buffer = &handle.buffer};
}

/// A barrier has a signal for each member. From 2.32 the device code counts at least two.
nccl_abi::ResourceRequirement gin_barrier_requirement(nccl_abi::Team team, int barriers, nccl_abi::GinBarrier& handle) {
  const std::int64_t signals = std::int64_t{checked_count(barriers, "barriers")} * std::max(team.ranks, 2);
  return {.signals = checked_count(static_cast<int>(std::min<std::int64_t>(signals, INT_MAX)), "GIN signals"),
          .out_first_signal = &handle.first_signal};
}

/// Each block has an epoch, and two alternating sets of slots.
nccl_abi::ResourceRequirement packet_all_to_all_requirement(int blocks, int slots, nccl_abi::PacketAllToAll& handle) {
  constexpr std::size_t kPacketBytes = 16;
  handle.slots = checked_count(slots, "slots");
  return {.bytes = kPacketBytes * checked_count(blocks, "blocks") * (1 + 2 * slots),
          .alignment = kPacketBytes,
          .out_buffer = &handle.buffer};
}

}  // namespace tutti
