// Entry points for one-sided puts and signals.
#include "comm/group.hpp"
#include "comm/handles.hpp"
#include "shim/arguments.hpp"
#include "shim/entry.hpp"

using namespace tutti;

namespace {

void require_zero(std::int64_t value, const char* argument) {
  if (value != 0) fail(ncclInvalidArgument, "{} is {}; it must be 0", argument, value);
}

/// Makes the primitives now, since in a group a rank that this thread also drives may be waiting for them.
void check_signal(Engine& engine, int peer, int signal, int context, unsigned flags) {
  require_zero(signal, "sigIdx");
  require_zero(context, "ctx");
  require_zero(flags, "flags");
  engine.primitives().rma().check_peer(peer);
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
    check_signal(*engine, peer, sigIdx, ctx, flags);
    const OneSided put{.peer = peer,
                       .window = peerWin,
                       .offset = peerWinOffset,
                       .source = static_cast<const std::byte*>(localbuff),
                       .bytes = checked_bytes(count, datatype)};
    if (count > 0 && localbuff == nullptr) fail(ncclInvalidArgument, "localbuff is NULL");
    check_within(engine->windows().find(peerWin)->memory.of(peer).info(), put.offset, put.bytes);
    Group::current().add(*communicator, engine, put, stream);
  });
}

ncclResult_t ncclSignal(int peer, int sigIdx, int ctx, unsigned flags, ncclComm_t comm, cudaStream_t stream) {
  return guarded([&] {
    const auto communicator = look_up_ready(comm);
    const std::shared_ptr<Engine> engine = communicator->engine();
    check_signal(*engine, peer, sigIdx, ctx, flags);
    Group::current().add(*communicator, engine, OneSided{peer}, stream);
  });
}

ncclResult_t ncclWaitSignal(int nDesc, ncclWaitSignalDesc_t* signalDescs, ncclComm_t comm, cudaStream_t stream) {
  return guarded([&] {
    const auto communicator = look_up_ready(comm);
    const std::shared_ptr<Engine> engine = communicator->engine();
    if (nDesc < 1) fail(ncclInvalidArgument, "nDesc is {}; it must be at least 1", nDesc);
    const std::span waits(&required(signalDescs, "signalDescs"), nDesc);
    for (const ncclWaitSignalDesc_t& wait : waits) {
      if (wait.opCnt < 1) fail(ncclInvalidArgument, "opCnt is {}; it must be at least 1", wait.opCnt);
      check_signal(*engine, wait.peer, wait.sigIdx, wait.ctx, 0);
    }
    for (const ncclWaitSignalDesc_t& wait : waits)
      Group::current().add(*communicator, engine, OneSided{wait.peer, static_cast<std::uint64_t>(wait.opCnt)}, stream);
  });
}
