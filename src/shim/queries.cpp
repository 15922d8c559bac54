// Entry points that describe a communicator.
#include <tutti/layout.h>
#include <tutti/status.h>

#include "comm/handles.hpp"
#include "plan/overrides.hpp"
#include "shim/config.hpp"
#include "shim/entry.hpp"
#include "shim/objects.hpp"
#include "watchdog/roll_call.hpp"

using namespace tutti;

namespace {

/// As a caller with the headers of `version` can use it.
void describe_device_api(ncclCommProperties_t& properties, const LsaTeam& team, unsigned version,
                         unsigned runtime_version) {
  properties.nLsaTeams = team.rail().ranks;
  if (const HeaderRelease* const runtime = HeaderRelease::find(runtime_version))
    properties.devCommRuntimeVersionSize = runtime->comm_bytes;
  const HeaderRelease* const release = HeaderRelease::find(version);
  if (release == nullptr || !team.has_peer_access) return;
  properties.deviceApiSupport = release->has_gin() || properties.nLsaTeams == 1;  // Or callers would assume GIN.
  properties.multimemSupport = team.multimem != nullptr;
  if (!release->has_gin()) return;
  properties.ginType = properties.railedGinType = NCCL_GIN_TYPE_PROXY;
  properties.ginSupport[NCCL_GIN_TYPE_PROXY] = true;
  properties.ginConnectionType = NCCL_GIN_CONNECTION_FULL;
  properties.ginMinStride = 1;
}

}  // namespace

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return guarded([&] { required(count, "count") = look_up_ready(comm)->size(); });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return guarded([&] { required(rank, "rank") = look_up_ready(comm)->rank(); });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return guarded([&] { required(device, "device") = engine_of(comm)->device().info().ordinal; });
}

ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t* props) {
  return guarded([&] {
    const std::shared_ptr<Engine> engine = engine_of(comm);
    const unsigned version =
        read_versioned<ncclCommProperties_t>(required(props, "props"), NCCL_COMM_PROPERTIES_INITIALIZER, "props")
            .version;
    ncclCommProperties_t ours;
    std::memset(&ours, 0, sizeof ours);  // 2.29.2 has its ginType in what is padding here.
    ours.rank = engine->control().rank();
    ours.nRanks = engine->control().size();
    ours.cudaDev = ours.nvmlDev = engine->device().info().ordinal;
    ours.hostRmaSupport = true;
    ours.commHash = engine->control().hash();
    describe_device_api(ours, engine->windows().team(), version, look_up(comm)->settings().nccl_version);
    write_versioned(*props, ours);
  });
}

ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t stat, uint64_t* value) {
  return guarded([&] {
    const std::shared_ptr<Engine> engine = engine_of(comm);
    const auto [suspendable, lasting] = engine->gpu_bytes();
    std::uint64_t& answer = required(value, "value");
    if (stat == ncclStatGpuMemSuspend)
      answer = suspendable;
    else if (stat == ncclStatGpuMemSuspended)
      answer = engine->suspended() ? 1 : 0;
    else if (stat == ncclStatGpuMemPersist)
      answer = lasting;
    else if (stat == ncclStatGpuMemTotal)
      answer = suspendable + lasting;
    else
      fail(ncclInvalidArgument, "stat is {}; it must be from 0 to 3", static_cast<int>(stat));
  });
}

ncclResult_t tuttiCommGetLayout(ncclComm_t comm, tuttiLayout_t* layout) {
  return guarded([&] {
    const std::shared_ptr<Engine> engine = engine_of(comm);
    tuttiLayout_t& answer = required(layout, "layout");
    if (engine->control().size() == 1) fail(ncclInvalidUsage, "a communicator of one rank has no layout");
    const Layout found = layout_of(engine->resources());
    answer = {.ranks = found.ranks, .hosts = found.hosts, .gpus = found.gpus};
    found.device.copy(answer.device, sizeof answer.device - 1);
    found.link.copy(answer.link, sizeof answer.link - 1);
    found.network.copy(answer.network, sizeof answer.network - 1);
  });
}

ncclResult_t tuttiCommGetFailedRanks(ncclComm_t comm, double seconds, int* ranks, int* count) {
  return guarded([&] {
    const std::shared_ptr<Engine> engine = look_up(comm)->engine();
    int& first = required(ranks, "ranks");
    int& found = required(count, "count");
    if (!(seconds > 0)) fail(ncclInvalidArgument, "seconds is {}; it must be more than 0", seconds);
    const std::vector<int> failed = find_failed_ranks(engine->control(), from_seconds(seconds));
    std::ranges::copy(failed, &first);
    found = static_cast<int>(failed.size());
  });
}
