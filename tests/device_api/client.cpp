#include "client.hpp"

#include <nccl_device/impl/barrier__funcs.h>
#include <nccl_device/impl/core__funcs.h>
#include <nccl_device/impl/gin__funcs.h>
#include <nccl_device/impl/gin_barrier__funcs.h>
#include <nccl_device/impl/ll_a2a__types.h>
#include <nccl_device/impl/ptr__funcs.h>

#define SINCE(minor, patch) (NCCL_VERSION_CODE >= NCCL_VERSION(2, minor, patch))

#if SINCE(32, 0)
#include <nccl_device/host.h>
#endif

namespace tutti::test {
namespace {

constexpr ncclCoopThread kThread;
constexpr cuda::memory_order kBoth = cuda::memory_order_acq_rel;

TeamFacts facts(ncclTeam team) { return {team.nRanks, team.rank, team.stride}; }
std::byte* bytes(void* address) { return static_cast<std::byte*>(address); }

#if SINCE(30, 5)
constexpr ncclGinFenceLevel kFence = ncclGinFenceLevel::Put;
#elif SINCE(29, 5)
constexpr ncclGinFenceLevel kFence = ncclGinFenceLevel::Relaxed;
#endif

#if SINCE(30, 0)
class Context final : public Gin {
 public:
  Context(const ncclDevComm& comm, int context) : gin_(comm, context), world_(ncclTeamWorld(comm)) {}

  void put(int peer, Address target, Address source, std::size_t bytes, Actions actions) override {
    const auto with_signal = [&](auto signal) {
      const auto with_counter = [&](auto counter) {
        gin_.put(world_, peer, target.window, target.offset, source.window, source.offset, bytes, signal, counter);
      };
      actions.counter ? with_counter(ncclGin_CounterInc{*actions.counter}) : with_counter(ncclGin_None{});
    };
    if (!actions.signal) return with_signal(ncclGin_None{});
    if (actions.add == 0) return with_signal(ncclGin_SignalInc{*actions.signal});
    with_signal(ncclGin_SignalAdd{*actions.signal, actions.add});
  }
  void put_value(int peer, Address target, std::uint64_t value) override {
    gin_.putValue(world_, peer, target.window, target.offset, value);
  }
  void put_short(int peer, Address target, std::uint16_t value) override {
    gin_.putValue(world_, peer, target.window, target.offset, value);
  }
  void get(int peer, Address target, Address source, std::size_t bytes) override {
    gin_.get(world_, peer, source.window, source.offset, target.window, target.offset, bytes);
  }
  void signal(int peer, unsigned signal, std::uint64_t add) override {
    gin_.signal(world_, peer, ncclGin_SignalAdd{signal, add});
  }
  void signal(int peer, Address word, std::uint64_t add) override {
    gin_.signal(world_, peer, ncclGin_VASignalAdd{word.window, word.offset, add});
  }
  void flush() override { gin_.flush(kThread); }
  std::uint64_t wait_for_signal(unsigned signal, std::uint64_t least) override {
    gin_.waitSignal(kThread, signal, least);
    return gin_.readSignal(signal);
  }
  std::uint64_t wait_for_signal(Address word, std::uint64_t least) override {
    gin_.waitSignal(kThread, word.window, word.offset, least);
    return gin_.readSignal(word.window, word.offset);
  }
  std::uint64_t wait_for_counter(unsigned counter, std::uint64_t least) override {
    gin_.waitCounter(kThread, counter, least);
    return gin_.readCounter(counter);
  }
  void reset_signal(unsigned signal) override { gin_.resetSignal(signal); }

 private:
  ncclGin gin_;
  ncclTeam world_;
};
#endif

class Release final : public Client {
 public:
  std::optional<Properties> properties([[maybe_unused]] ncclComm_t comm) const override {
#if SINCE(29, 0)
    ncclCommProperties_t all = NCCL_COMM_PROPERTIES_INITIALIZER;
    all.ginType = NCCL_GIN_TYPE_GDAKI;  // To be overwritten.
    if (ncclCommQueryProperties(comm, &all) == ncclSuccess)
      return Properties{all.deviceApiSupport, all.multimemSupport, all.ginType};
#endif
    return {};
  }

  std::vector<TeamFacts> teams(ncclComm_t comm) const override {
    return {facts(ncclTeamWorld(comm)), facts(ncclTeamLsa(comm)), facts(ncclTeamRail(comm))};
  }

  ncclResult_t create(ncclComm_t comm, const Wants& wants) override {
    ncclDevResourceRequirements buffer{
        .bufferSize = wants.buffer_bytes, .bufferAlign = 512, .outBufferHandle = &buffer_};
    ncclDevResourceRequirements lsa, gin, packets;
    ncclLsaBarrierCreateRequirement(ncclTeamLsa(comm), wants.own_barriers, &own_lsa_, &lsa);
    ncclGinBarrierCreateRequirement(comm, ncclTeamWorld(comm),
                                    wants.connection == Connection::Full ? wants.own_barriers : 0, &own_gin_, &gin);
    ncclLLA2ACreateRequirement(wants.packet_blocks, ncclLLA2ACalcSlots(wants.packet_slots, 8), &packets_, &packets);
    packet_blocks_ = wants.packet_blocks;
    packets.next = &buffer;
    buffer.next = &lsa;
    lsa.next = &gin;
    const auto requirements = std::make_unique<ncclDevCommRequirements>(requirements_for(wants));  // For sanitizers.
    requirements->resourceRequirementsList = &packets;
    return ncclDevCommCreate(comm, requirements.get(), &comm_);
  }

  ncclResult_t destroy(ncclComm_t comm) override { return ncclDevCommDestroy(comm, &comm_); }
  bool is_guard_intact() const override { return guard_ == kGuard; }

  std::vector<TeamFacts> teams() const override {
    return {facts(ncclTeamWorld(comm_)), facts(ncclTeamLsa(comm_)), facts(ncclTeamRail(comm_))};
  }
  std::byte* local_pointer(Address at) const override { return bytes(ncclGetLocalPointer(at.window, at.offset)); }
  std::byte* lsa_pointer(Address at, int member) const override {
    return bytes(ncclGetLsaPointer(at.window, at.offset, member));
  }
  std::byte* peer_pointer(Address at, int peer) const override {
    return bytes(ncclGetPeerPointer(at.window, at.offset, peer));
  }
  std::byte* multimem_pointer(Address at) const override {
    return bytes(ncclGetLsaMultimemPointer(at.window, at.offset, comm_));
  }
  std::byte* multimem_buffer() const override { return bytes(ncclGetResourceBufferLsaMultimemPointer(comm_, buffer_)); }
  ncclWindow_t find_window(const void* address) const override { return ncclFindWindow(kThread, comm_, address); }
  std::byte* buffer(int member) const override {
    return bytes(ncclGetResourceBufferLsaPointer(comm_, buffer_, member));
  }

  std::pair<std::byte*, std::byte*> packet_buffer() const override {
    const ncclLLA2ASession_internal<ncclCoopThread> last{
        .comm = comm_, .handle = packets_, .block = packet_blocks_ - 1, .epoch = 1};
    std::byte* const start = bytes(ncclGetResourceBufferLocalPointer(comm_, packets_.bufHandle));
    return {start, start + (last.calcSlotOffset() + packets_.nSlots) * sizeof(uint4)};
  }

  void sync(Barrier barrier, int index, [[maybe_unused]] int context) override {
    using Lsa = ncclLsaBarrierSession<ncclCoopThread>;
    if (barrier == Barrier::Lsa) Lsa(kThread, comm_, ncclTeamTagLsa(), index).sync(kThread, kBoth);
    if (barrier == Barrier::OwnLsa) Lsa(kThread, comm_, ncclTeamLsa(comm_), own_lsa_, index).sync(kThread, kBoth);
#if SINCE(29, 5)
    using Hybrid = ncclBarrierSession<ncclCoopThread>;
    if (barrier == Barrier::HybridLsa) Hybrid(kThread, ncclTeamTagLsa(), comm_, index).sync(kThread, kBoth, kFence);
#else  // Only nvcc accepts their ncclBarrierSession, which comes to this.
    if (barrier == Barrier::HybridLsa) sync(Barrier::Lsa, index, context);
#endif
#if SINCE(30, 0)
    if (barrier <= Barrier::HybridLsa) return;
    using Net = ncclGinBarrierSession<ncclCoopThread>;
    const ncclGin gin(comm_, context);
    if (barrier == Barrier::Hybrid) Hybrid(kThread, ncclTeamTagWorld(), gin, index).sync(kThread, kBoth, kFence);
    if (barrier == Barrier::Rail) Net(kThread, gin, ncclTeamTagRail(), index).sync(kThread, kBoth, kFence);
    if (barrier == Barrier::World) Net(kThread, gin, ncclTeamTagWorld(), index).sync(kThread, kBoth, kFence);
    if (barrier == Barrier::OwnGin)
      Net(kThread, gin, ncclTeamWorld(comm_), own_gin_, index).sync(kThread, kBoth, kFence);
#endif
  }

  std::unique_ptr<Gin> gin([[maybe_unused]] int context) override {
#if SINCE(30, 0)
    return std::make_unique<Context>(comm_, context);
#else
    return nullptr;
#endif
  }

 private:
  static constexpr std::uint64_t kGuard = 0x0123'4567'89ab'cdef;

  static ncclDevCommRequirements requirements_for(const Wants& wants) {
#if SINCE(29, 0)
    ncclDevCommRequirements all = NCCL_DEV_COMM_REQUIREMENTS_INITIALIZER;
    all.version = wants.posing_as.value_or(all.version);
#else
    ncclDevCommRequirements all{};
#endif
    all.lsaMultimem = wants.multimem;
    all.barrierCount = wants.hybrid_barriers;
    all.lsaBarrierCount = wants.lsa_barriers;
    all.railGinBarrierCount = wants.rail_barriers;
    all.ginContextCount = wants.contexts;
    all.ginSignalCount = wants.signals;
    all.ginCounterCount = wants.counters;
#if SINCE(29, 5)
    if (wants.connection == Connection::Full) all.ginConnectionType = NCCL_GIN_CONNECTION_FULL;
    if (wants.connection == Connection::Rail) all.ginConnectionType = NCCL_GIN_CONNECTION_RAIL;
#endif
#if SINCE(30, 0)
    all.worldGinBarrierCount = wants.world_barriers;
#endif
#if SINCE(31, 0)
    all.useRuntimeVersion = wants.runtime_version;
#endif
    return all;
  }

  ncclDevComm comm_;
  std::uint64_t guard_ = kGuard;
  ncclDevResourceHandle buffer_ = 0;
  ncclLsaBarrierHandle own_lsa_{};
  ncclGinBarrierHandle own_gin_{};
  ncclLLA2AHandle packets_{};
  int packet_blocks_ = 0;
};

}  // namespace

Client* make_client() { return new Release; }

}  // namespace tutti::test
