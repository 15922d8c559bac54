// Entry points for one-sided puts and signals.
#include "comm/group.hpp"
#include "comm/handles.hpp"
#include "shim/arguments.hpp"
#include "shim/entry.hpp"

using namespace tutti;

namespace {

/// Makes the primitives now, since in a group a rank that this thread also drives may be waiting for them.
OneSided checked_signal(Engine& engine, int peer, int index, int context, unsigned flags) {
  if (flags != 0) fail(ncclInvalidArgument, "flags is {}; it must be 0", flags);
  engine.primitives().rma().check_peer(peer);
  return {peer, engine.primitives().first_slot(context, index)};
}

std::size_t checked_bytes(std::size_t count, ncclDataType_t type) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, size_of(checked_type(type)), &bytes))
    fail(ncclInvalidArgument, "count is {}, which is more than any window holds", count);
  return bytes;
}

}  // namespace

ncclResult_t ncclPutSignal(const void* localbuff, size_t count, ncclDataType_t datatype, int peer, ncclWindow_t peerWin,
                           size_t peerWinOffset, int sigIdx, int ctx, unsigned flags, ncclComm_t comm,
                           cudaStream_t stream) {
  return guarded([&] {
    const auto communicator = look_up_ready(comm);
    const std::shared_ptr<Engine> engine = communicator->engine();
    OneSided put = checked_signal(*engine, peer, sigIdx, ctx, flags);
    put.window = peerWin;
    put.offset = peerWinOffset;
    put.source = static_cast<const std::byte*>(localbuff);
    put.bytes = checked_bytes(count, datatype);
    if (count > 0 && localbuff == nullptr) fail(ncclInvalidArgument, "localbuff is NULL");
    check_within(engine->windows().find(peerWin)->memory.of(peer).info(), put.offset, put.bytes);
    Group::current().add(*communicator, engine, put, stream);
  });
}

ncclResult_t ncclSignal(int peer, int sigIdx, int ctx, unsigned flags, ncclComm_t comm, cudaStream_t stream) {
  return guarded([&] {
    const auto communicator = look_up_ready(comm);
    const std::shared_ptr<Engine> engine = communicator->engine();
    Group::current().add(*communicator, engine, checked_signal(*engine, peer, sigIdx, ctx, flags), stream);
  });
}

ncclResult_t ncclWaitSignal(int nDesc, ncclWaitSignalDesc_t* signalDescs, ncclComm_t comm, cudaStream_t stream) {
  return guarded([&] {
    const auto communicator = look_up_ready(comm);
    const std::shared_ptr<Engine> engine = communicator->engine();
    if (nDesc < 1) fail(ncclInvalidArgument, "nDesc is {}; it must be at least 1", nDesc);
    std::vector<OneSided> waits;
    for (const ncclWaitSignalDesc_t& wait : std::span(&required(signalDescs, "signalDescs"), nDesc)) {
      if (wait.opCnt < 1) fail(ncclInvalidArgument, "opCnt is {}; it must be at least 1", wait.opCnt);
      waits.emplace_back(checked_signal(*engine, wait.peer, wait.sigIdx, wait.ctx, 0)).awaits = wait.opCnt;
    }
    for (const OneSided& wait : waits) Group::current().add(*communicator, engine, wait, stream);
  });
}
