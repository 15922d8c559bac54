// Entry points for collectives, sends and receives, their reductions, and groups.
#include <tutti/tuner.h>

#include "base/limits.hpp"
#include "comm/group.hpp"
#include "comm/handles.hpp"
#include "protocols/names.hpp"
#include "shim/arguments.hpp"
#include "shim/config.hpp"
#include "shim/entry.hpp"
#include "shim/objects.hpp"

using namespace tutti;

namespace {

struct Arguments {
  Kind kind;
  const void* send;
  void* recv;
  std::size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;
  int peer;  // Or the root.
};

Arguments reducing(Kind kind, const void* send, void* recv, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                   int root = 0) {
  return {kind, send, recv, count, type, op, root};
}

Arguments copying(Kind kind, const void* send, void* recv, std::size_t count, ncclDataType_t type, int peer = 0) {
  return {kind, send, recv, count, type, ncclSum, peer};
}

Signature checked_signature(const Arguments& given, int ranks) {
  const Type type = checked_type(given.type);
  check_index(is_transfer(given.kind) ? "peer" : "root", given.peer, ranks);
  const std::size_t most = kMostBytes / size_of(type) / (has_shards(given.kind) ? ranks : 1);
  if (given.count > most) fail(ncclInvalidArgument, "count is {}; the limit is {}", given.count, most);
  return {given.count * size_of(type), given.peer, given.kind, type};
}

void set_reduction(Call& call, ncclRedOp_t op, const Communicator& communicator, int ranks) {
  if (static_cast<unsigned>(op) < ncclNumOps) {
    call.signature.op = static_cast<Op>(op);
    if (op == ncclAvg) call.scale = 1.0F / static_cast<float>(ranks);
    return;
  }
  const PreMulSum reduction = communicator.reduction(op);
  if (reduction.type != call.signature.type)
    fail(ncclInvalidArgument, "op was made for {}, but datatype is {}", name_of(reduction.type),
         name_of(call.signature.type));
  call.signature.op = Op::PreMulSum;
  call.scalar = reduction.scalar;
  call.scalar_is_address = reduction.is_address;
}

void check_buffers(const Arguments& given, int rank) {
  if (given.count == 0) return;
  const bool is_root = rank == given.peer;
  if (given.kind != Kind::Recv && (is_root || !from_root(given.kind)) && given.send == nullptr)
    fail(ncclInvalidArgument, "sendbuff is NULL");
  if (given.kind != Kind::Send && (is_root || !to_root(given.kind)) && given.recv == nullptr)
    fail(ncclInvalidArgument, "recvbuff is NULL");
}

/// NCCL's algorithms are not ours, so a selection among them is not acted on.
void apply(const ncclCollConfig_t& theirs, Work& work) {
  const auto config = read_versioned<ncclCollConfig_t>(theirs, NCCL_COLLCONFIG_INITIALIZER, "config");
  work.max_blocks = std::max(config.maxCTAs, 0);  // NCCL ignores a cap below one, as it does one that is unset.
  work.on_launch = config.launchCompletionEvent;
}

ncclResult_t submit(ncclComm_t comm, cudaStream_t stream, const Arguments& given,
                    const ncclCollConfig_t* config = nullptr, const char* entry = __builtin_FUNCTION()) {
  return guarded(
      [&] {
        const auto communicator = look_up_ready(comm);
        const std::shared_ptr<Engine> engine = communicator->engine();
        const int ranks = engine->control().size();
        Work work{{static_cast<const std::byte*>(given.send), static_cast<std::byte*>(given.recv),
                   checked_signature(given, ranks)}};
        set_reduction(work.call, given.op, *communicator, ranks);
        check_buffers(given, engine->control().rank());
        if (config != nullptr) apply(*config, work);
        communicator->fault().check();
        // An empty collective is dropped, but an empty send is a message.
        if (given.count > 0 || is_transfer(given.kind)) Group::current().add(*communicator, engine, work, stream);
      },
      entry);
}

Kind collective_named(std::string_view name) {
  for (const Kind kind : kCollectiveKinds)
    if (name_of(kind) == name) return kind;
  fail(ncclInvalidArgument, "collective is {}, which is not one of NCCL's", quote(name));
}

}  // namespace

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return submit(comm, stream, reducing(Kind::AllReduce, sendbuff, recvbuff, count, datatype, op));
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount, ncclDataType_t datatype,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return submit(comm, stream, reducing(Kind::ReduceScatter, sendbuff, recvbuff, recvcount, datatype, op));
}

ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return submit(comm, stream, reducing(Kind::Reduce, sendbuff, recvbuff, count, datatype, op, root));
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  return submit(comm, stream, copying(Kind::AllGather, sendbuff, recvbuff, sendcount, datatype));
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return submit(comm, stream, copying(Kind::Broadcast, sendbuff, recvbuff, count, datatype, root));
}

ncclResult_t ncclAlltoAll(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclComm_t comm,
                          cudaStream_t stream) {
  return submit(comm, stream, copying(Kind::AllToAll, sendbuff, recvbuff, count, datatype));
}

ncclResult_t ncclGather(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return submit(comm, stream, copying(Kind::Gather, sendbuff, recvbuff, count, datatype, root));
}

ncclResult_t ncclScatter(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                         ncclComm_t comm, cudaStream_t stream) {
  return submit(comm, stream, copying(Kind::Scatter, sendbuff, recvbuff, count, datatype, root));
}

ncclResult_t ncclAllReduceConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                                 ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config) {
  return submit(comm, stream, reducing(Kind::AllReduce, sendbuff, recvbuff, count, datatype, op), config);
}

ncclResult_t ncclReduceScatterConfig(const void* sendbuff, void* recvbuff, size_t recvcount, ncclDataType_t datatype,
                                     ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream,
                                     const ncclCollConfig_t* config) {
  return submit(comm, stream, reducing(Kind::ReduceScatter, sendbuff, recvbuff, recvcount, datatype, op), config);
}

ncclResult_t ncclReduceConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                              ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream,
                              const ncclCollConfig_t* config) {
  return submit(comm, stream, reducing(Kind::Reduce, sendbuff, recvbuff, count, datatype, op, root), config);
}

ncclResult_t ncclAllGatherConfig(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                                 ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config) {
  return submit(comm, stream, copying(Kind::AllGather, sendbuff, recvbuff, sendcount, datatype), config);
}

ncclResult_t ncclBroadcastConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                                 ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config) {
  return submit(comm, stream, copying(Kind::Broadcast, sendbuff, recvbuff, count, datatype, root), config);
}

ncclResult_t ncclAlltoAllConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                                ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config) {
  return submit(comm, stream, copying(Kind::AllToAll, sendbuff, recvbuff, count, datatype), config);
}

ncclResult_t ncclGatherConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                              ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config) {
  return submit(comm, stream, copying(Kind::Gather, sendbuff, recvbuff, count, datatype, root), config);
}

ncclResult_t ncclScatterConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                               ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config) {
  return submit(comm, stream, copying(Kind::Scatter, sendbuff, recvbuff, count, datatype, root), config);
}

ncclResult_t ncclBcast(void* buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return submit(comm, stream, copying(Kind::Broadcast, buff, buff, count, datatype, root));
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return submit(comm, stream, copying(Kind::Send, sendbuff, nullptr, count, datatype, peer));
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return submit(comm, stream, copying(Kind::Recv, nullptr, recvbuff, count, datatype, peer));
}

ncclResult_t ncclGroupStart() {
  return guarded([] { Group::current().start(); });
}

ncclResult_t ncclGroupEnd() {
  return guarded([] { return Group::current().end(); });
}

ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* simInfo) {
  return guarded([&] {
    const double microseconds = Group::current().simulate_end();
    auto info = read_versioned<ncclSimInfo_t>(required(simInfo, "simInfo"), NCCL_SIM_INFO_INITIALIZER, "simInfo");
    info.estimatedTime = static_cast<float>(microseconds);
    write_versioned(*simInfo, info);
  });
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  return guarded([&] {
    const auto communicator = look_up_ready(comm);
    ncclRedOp_t& made = required(op, "op");
    if (scalar == nullptr) fail(ncclInvalidArgument, "scalar is NULL");
    if (residence != ncclScalarDevice && residence != ncclScalarHostImmediate)
      fail(ncclInvalidArgument, "residence is {}; it must be 0 or 1", static_cast<int>(residence));
    PreMulSum reduction{checked_type(datatype), 0, residence == ncclScalarDevice};
    if (reduction.is_address)
      reduction.scalar = reinterpret_cast<std::uintptr_t>(scalar);
    else
      std::memcpy(&reduction.scalar, scalar, size_of(reduction.type));
    made = communicator->add_reduction(reduction);
  });
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return guarded([&] { look_up(comm)->remove_reduction(op); });
}

ncclResult_t tuttiCommExplain(ncclComm_t comm, const char* collective, size_t count, ncclDataType_t type,
                              tuttiChoice_t* choice) {
  return guarded([&] {
    const std::shared_ptr<Engine> engine = engine_of(comm);
    const Kind kind = collective_named(&required(collective, "collective"));
    const Arguments given = copying(kind, nullptr, nullptr, std::max<size_t>(count, 1), type);
    const Plan plan = engine->plan({{nullptr, nullptr, checked_signature(given, engine->control().size())}});
    required(choice, "choice") = {plan.algorithm->name.data(), plan.blocks.count,
                                  static_cast<float>(plan.microseconds)};
  });
}
