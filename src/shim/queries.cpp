// Entry points that describe a communicator.
#include <tutti/layout.h>
#include <tutti/status.h>

#include "comm/handles.hpp"
#include "plan/overrides.hpp"
#include "shim/config.hpp"
#include "shim/entry.hpp"
#include "watchdog/roll_call.hpp"

using namespace tutti;

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return guarded([&] { required(count, "count") = look_up_ready(comm)->size(); });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return guarded([&] { required(rank, "rank") = look_up_ready(comm)->rank(); });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return guarded([&] { required(device, "device") = look_up_ready(comm)->engine()->device().info().ordinal; });
}

ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t* props) {
  return guarded([&] {
    const std::shared_ptr<Engine> engine = look_up_ready(comm)->engine();
    read_versioned<ncclCommProperties_t>(required(props, "props"), NCCL_COMM_PROPERTIES_INITIALIZER, "props");
    write_versioned(*props, {.rank = engine->control().rank(),
                             .nRanks = engine->control().size(),
                             .cudaDev = engine->device().info().ordinal,
                             .nvmlDev = engine->device().info().ordinal,
                             .nLsaTeams = engine->resources().topology.hosts,
                             .hostRmaSupport = true,
                             .commHash = engine->control().hash()});
  });
}

ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t stat, uint64_t* value) {
  return guarded([&] {
    const std::shared_ptr<Engine> engine = look_up_ready(comm)->engine();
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
    const std::shared_ptr<Engine> engine = look_up_ready(comm)->engine();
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
