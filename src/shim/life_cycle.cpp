// Entry points that make and end communicators.
#include <tutti/primitives.h>

#include <algorithm>

#include "comm/child_communicator.hpp"
#include "comm/group.hpp"
#include "comm/handles.hpp"
#include "shim/arguments.hpp"
#include "shim/config.hpp"
#include "shim/encryption.hpp"
#include "shim/entry.hpp"

using namespace tutti;

namespace {

std::shared_ptr<Communicator> prepare(const InitArguments& arguments, Config config, std::optional<int> ordinal) {
  if (arguments.size < 1) fail(ncclInvalidArgument, "nranks is {}; it must be at least 1", arguments.size);
  if (arguments.rank < 0 || arguments.rank >= arguments.size)
    fail(ncclInvalidArgument, "rank is {}; with nranks {} it must be from 0 to {}", arguments.rank, arguments.size,
         arguments.size - 1);
  if (arguments.size > 1) require_clear_text_allowed();
  return std::make_shared<Communicator>(std::move(config), ordinal);
}

/// The handle is stored first, so that another thread can abort an init that is waiting. An init that fails leaves no
/// handle, unless it goes on in the background: then the caller needs one, to ask why and to abort.
ncclResult_t join(const std::shared_ptr<Communicator>& communicator, const InitArguments& arguments, ncclComm_t* slot,
                  bool may_be_deferred) {
  ncclComm_t handle = *slot = make_handle(communicator);
  const bool keep = may_be_deferred && !communicator->config().blocking;
  const auto initialize = [=] {
    try {
      communicator->join(arguments);
    } catch (...) {
      if (!keep && !communicator->aborted().raised() && !communicator->revoked()) {
        forget_handle(handle);
        *slot = nullptr;
      }
      throw;
    }
  };
  return Group::current().add({communicator, initialize, may_be_deferred});
}

ncclResult_t init(ncclComm_t* slot, const InitArguments& arguments, const ncclConfig_t* config,
                  std::optional<int> ordinal = {}) {
  required(slot, "comm") = nullptr;
  return join(prepare(arguments, read_config(config), ordinal), arguments, slot, true);
}

std::shared_ptr<Communicator> prepare_child(Communicator& parent, ncclComm_t* slot, const ncclConfig_t* config) {
  required(slot, "newcomm") = nullptr;
  require_clear_text_allowed();
  auto child = std::make_shared<Communicator>(parent, read_config(config, parent.config()));
  parent.adopt(child);
  return child;
}

/// The child's handle is stored before the parent leaves ncclInProgress or its abort returns, and never after.
ncclResult_t derive(const std::shared_ptr<Communicator>& parent, const std::shared_ptr<Communicator>& child,
                    ncclComm_t* slot, const std::function<void()>& make, bool may_be_deferred = true) {
  const auto run = [=] {
    make();
    parent->unless_aborted([&] { *slot = make_handle(child); });
  };
  return Group::current().add({parent, run, may_be_deferred});
}

/// NCCL hands out the child at once, for the program to poll. Polling the parent works as well.
ncclResult_t grow_in_background(const std::shared_ptr<Communicator>& parent, const std::shared_ptr<Communicator>& child,
                                ncclComm_t* slot, const std::function<void()>& make) {
  parent->take_calls_meanwhile(true);
  child->begin_background();
  *slot = make_handle(child);
  return Group::current().add({parent, [=] {
                                 try {
                                   make();
                                 } catch (...) {
                                   const Error error = current_error();
                                   child->end_background(&error);
                                   if (child->aborted().raised()) return;
                                   throw;
                                 }
                                 child->end_background(nullptr);
                               }});
}

std::vector<int> checked_exclusions(const Communicator& parent, const int* ranks, int count) {
  if (count < 1) fail(ncclInvalidArgument, "excludeRanksCount is {}; it must be at least 1", count);
  std::vector<int> excluded(&required(ranks, "excludeRanksList"), ranks + count);
  std::ranges::sort(excluded);
  excluded.erase(std::unique(excluded.begin(), excluded.end()), excluded.end());
  if (excluded.front() < 0 || excluded.back() >= parent.size())
    fail(ncclInvalidArgument, "excludeRanksList has a rank outside 0 to {}", parent.size() - 1);
  if (std::ranges::binary_search(excluded, parent.rank()))
    fail(ncclInvalidArgument, "excludeRanksList holds the caller's own rank, {}; excluded ranks do not call",
         parent.rank());
  return excluded;
}

/// Never deferred to the background: the caller would poll a handle that is gone. The handle lasts while calls are in
/// flight, so that another thread can still abort them.
ncclResult_t close(ncclComm_t comm, const std::shared_ptr<Communicator>& communicator) {
  const auto run = [=] {
    communicator->drain();
    forget_handle(comm);
    communicator->close();
  };
  return Group::current().add({communicator, run, false});
}

}  // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  return guarded([&] {
    ncclUniqueId& id = required(uniqueId, "uniqueId");
    const Settings settings = Settings::load();
    log::configure(settings);
    id = open_rendezvous(settings);
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  return guarded([&] { return init(comm, {commId, rank, nranks}, nullptr); });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t* config) {
  return guarded([&] { return init(comm, {commId, rank, nranks}, config); });
}

/// One meeting point is enough, since it passes the ranks' infos on through a tree.
ncclResult_t ncclCommInitRankScalable(ncclComm_t* newcomm, int nranks, int myrank, int nId, ncclUniqueId* commIds,
                                      ncclConfig_t* config) {
  return guarded([&] {
    if (nId < 1 || nId > nranks) fail(ncclInvalidArgument, "nId is {}; it must be from 1 to nranks, {}", nId, nranks);
    const ncclUniqueId& first = required(commIds, "commIds");
    for (int spare = 1; spare < nId; ++spare)
      if (to_bytes(commIds[spare]) != to_bytes(first)) close_rendezvous(commIds[spare]);
    return init(newcomm, {first, myrank, nranks}, config);
  });
}

ncclResult_t tuttiCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank, tuttiBackend_t backend,
                               int device) {
  return guarded([&] {
    required(comm, "comm") = nullptr;
    Config config;
    if (checked(backend, 3, "backend") != tuttiBackendDefault)
      config.backend = backend == tuttiBackendCuda ? Backend::Cuda : Backend::Host;
    const InitArguments arguments{id, rank, size};
    return join(prepare(arguments, config, device < 0 ? std::nullopt : std::optional(device)), arguments, comm, false);
  });
}

ncclResult_t ncclCommInitAll(ncclComm_t* comm, int ndev, const int* devlist) {
  return guarded([&] {
    required(comm, "comm");
    if (ndev < 0) fail(ncclInvalidArgument, "ndev is {}; it must not be negative", ndev);
    const ncclUniqueId id = ndev > 1 ? open_child_rendezvous(Settings::load()) : ncclUniqueId{};
    Group::current().start();
    for (int rank = 0; rank < ndev; ++rank)
      guarded(
          [&] {
            return init(comm + rank, {id, rank, ndev}, nullptr, devlist != nullptr ? devlist[rank] : rank);
          },
          "ncclCommInitAll");
    return Group::current().end();
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* newcomm, ncclConfig_t* config) {
  return guarded([&] {
    const auto parent = look_up_idle(comm);
    const bool joins = color != NCCL_SPLIT_NOCOLOR;
    const auto child = prepare_child(*parent, newcomm, joins ? config : nullptr);
    const auto make = [=] { split(*parent, *child, color, key); };
    return joins ? derive(parent, child, newcomm, make) : Group::current().add({parent, make});
  });
}

/// NCCL ignores the flags that it does not know.
ncclResult_t ncclCommShrink(ncclComm_t comm, int* excludeRanksList, int excludeRanksCount, ncclComm_t* newcomm,
                            ncclConfig_t* config, int shrinkFlags) {
  return guarded([&] {
    const auto parent = look_up_idle(comm);
    const std::vector<int> excluded = checked_exclusions(*parent, excludeRanksList, excludeRanksCount);
    const auto child = prepare_child(*parent, newcomm, config);
    const bool aborts = (shrinkFlags & NCCL_SHRINK_ABORT) != 0;
    return derive(parent, child, newcomm, [=] {
      if (aborts) parent->interrupt();
      shrink(*parent, *child, excluded);
      // A peer may have told of a fault meanwhile, which a program that polls the parent would take for the shrink's.
      if (aborts && parent->fault().raised()) parent->interrupt();
    });
  });
}

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* uniqueId) {
  return guarded([&] {
    ncclUniqueId& id = required(uniqueId, "uniqueId");
    const auto communicator = look_up_idle(comm);
    id = open_child_rendezvous(communicator->settings());
    communicator->exchange_grow_id(id);
  });
}

ncclResult_t ncclCommGrow(ncclComm_t comm, int nRanks, const ncclUniqueId* uniqueId, int rank, ncclComm_t* newcomm,
                          ncclConfig_t* config) {
  return guarded([&] {
    if (comm == nullptr) return init(newcomm, {required(uniqueId, "uniqueId"), rank, nRanks}, config);
    const auto parent = look_up_idle(comm);
    if (rank != -1) fail(ncclInvalidArgument, "rank is {}; a rank that is in comm already passes -1", rank);
    if (nRanks <= parent->size())
      fail(ncclInvalidArgument, "nRanks is {}; it must be more than comm's {}", nRanks, parent->size());
    const auto id = uniqueId != nullptr ? std::optional(*uniqueId) : std::nullopt;
    const auto child = prepare_child(*parent, newcomm, config);
    const auto make = [=] { grow(*parent, *child, id, nRanks); };
    if (parent->config().blocking || child->config().blocking) return derive(parent, child, newcomm, make, false);
    return grow_in_background(parent, child, newcomm, make);
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return guarded([&] {
    if (comm == nullptr) return ncclSuccess;
    const auto communicator = look_up_idle(comm);
    if (communicator->revoked()) fail(ncclInvalidArgument, "comm has been revoked; destroy it without finalizing");
    return Group::current().add({communicator, [engine = communicator->engine()] { engine->drain(); }});
  });
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int revokeFlags) {
  return guarded([&] {
    if (comm == nullptr) return ncclSuccess;
    const auto communicator = look_up(comm);
    if (revokeFlags != NCCL_REVOKE_DEFAULT) fail(ncclInvalidArgument, "revokeFlags is {}; it must be 0", revokeFlags);
    communicator->revoke();
    communicator->take_calls_meanwhile(true);
    return Group::current().add({communicator, [communicator] { communicator->quiesce(); }});
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return guarded([&] { return comm == nullptr ? ncclSuccess : close(comm, look_up_idle(comm)); });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return guarded([&] {
    if (comm == nullptr) return ncclSuccess;
    const auto communicator = look_up(comm);
    communicator->abort();
    return close(comm, communicator);
  });
}
