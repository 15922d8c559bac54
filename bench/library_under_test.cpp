#include "bench/library_under_test.hpp"

#include <chrono>
#include <thread>

namespace tutti::bench {

LibraryUnderTest::LibraryUnderTest(const Harness& harness, const NcclApi& api)
    : harness_(harness), api_(api), per_rank_(harness.ranks().size()) {}

/// Calls `each` for the thread's ranks. One thread can drive several only in a group, which is closed whatever happens.
template <class Each>
void LibraryUnderTest::together(ThreadRanks thread_ranks, bool grouped, Each each) const {
  if (thread_ranks.size() == 1 && !grouped) return each(thread_ranks.front());
  api_.call(api_.GroupStart);
  try {
    for (const Rank& rank : thread_ranks) {
      if (thread_ranks.size() > 1) rank.device->make_current();
      each(rank);
    }
  } catch (...) {
    api_.GroupEnd.address();
    throw;
  }
  api_.call(api_.GroupEnd);
}

ncclComm_t LibraryUnderTest::comm_of(const Rank& rank) const {
  if (aborted_) throw std::runtime_error("it ran past the time limit, and was aborted");
  return per_rank_[rank.local].comm;
}

double LibraryUnderTest::gpu_bytes_in_use() const {
  double bytes = 0;
  harness_.each_rank([&](const Rank& rank) {
    if (rank.number == 0 && rank.gpu != nullptr) bytes = static_cast<double>(rank.gpu->bytes_in_use());
  });
  return bytes;
}

Footprint LibraryUnderTest::start() {
  const Cell first{.bytes = 1024};
  allocate(first.bytes, Registration::None);
  harness_.each_rank([&](const Rank& rank) { rank.device->fill(buffers(rank, first).send, first.bytes, Pattern{}); });
  const double bytes_before = gpu_bytes_in_use();
  const auto began = std::chrono::steady_clock::now();

  ncclUniqueId id{};
  harness_.each_rank([&](const Rank& rank) {
    if (rank.number == 0) api_.call(api_.GetUniqueId, &id);
  });
  harness_.processes().take_first(id);
  std::vector<ncclComm_t> made(per_rank_.size());
  harness_.each_thread([&](ThreadRanks thread_ranks) {
    together(thread_ranks, false, [&](const Rank& rank) {
      api_.call(api_.CommInitRank, &made[rank.local], harness_.machine().ranks, id, rank.number);
    });
    for (const Rank& rank : thread_ranks) per_rank_[rank.local].comm = made[rank.local];
  });
  try {
    harness_.each_thread([&](ThreadRanks thread_ranks) {
      issue(thread_ranks, first, 1);
      wait(thread_ranks);
    });
  } catch (const Refusal&) {  // An algorithm that was forced may be one for other collectives.
  }

  Footprint footprint;
  footprint.start_milliseconds =
      std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began).count();
  const double bytes_taken = gpu_bytes_in_use() - bytes_before;
  if (harness_.machine().gpus > 0) footprint.gpu_bytes_per_rank = bytes_taken / harness_.machine().ranks_per_gpu;
  if (api_.GetVersion.address != nullptr) api_.call(api_.GetVersion, &footprint.version);
  return footprint;
}

Buffer LibraryUnderTest::allocate_registrable(std::size_t bytes) const {
  void* data = nullptr;
  api_.call(api_.MemAlloc, &data, bytes);
  return {static_cast<std::byte*>(data), api_.MemFree.address};
}

void LibraryUnderTest::register_buffers(const Rank& rank, std::size_t bytes, Registration registration) {
  PerRank& own = per_rank_[rank.local];
  for (const int side : {0, 1}) {
    void* const data = own.buffers[side].get();
    if (registration == Registration::Local)
      api_.call(api_.CommRegister, comm_of(rank), data, bytes, &own.handles[side]);
    else
      api_.call(api_.CommWindowRegister, comm_of(rank), data, bytes, &own.windows[side], NCCL_WIN_COLL_SYMMETRIC);
  }
}

void LibraryUnderTest::deregister_buffers(const Rank& rank) {
  const PerRank& own = per_rank_[rank.local];
  for (void* handle : own.handles)
    if (handle != nullptr) api_.call(api_.CommDeregister, comm_of(rank), handle);
  for (ncclWindow_t window : own.windows)
    if (window != nullptr) api_.call(api_.CommWindowDeregister, comm_of(rank), window);
}

void LibraryUnderTest::allocate(std::size_t bytes, Registration registration) {
  bytes = (bytes / NCCL_WIN_REQUIRED_ALIGNMENT + 1) * NCCL_WIN_REQUIRED_ALIGNMENT;
  harness_.each_rank([&](const Rank& rank) {
    for (Buffer& buffer : per_rank_[rank.local].buffers)
      buffer = registration == Registration::None ? rank.device->allocate(bytes) : allocate_registrable(bytes);
  });
  if (registration == Registration::None) return;
  harness_.each_thread([&](ThreadRanks thread_ranks) {
    together(thread_ranks, true, [&](const Rank& rank) { register_buffers(rank, bytes, registration); });
  });
}

Buffers LibraryUnderTest::buffers(const Rank& rank, const Cell& cell) const {
  const std::size_t offset = cell.offset * width_of(cell.type);
  std::byte* const recv = per_rank_[rank.local].buffers[1].get() + offset;
  if (!cell.in_place) return {per_rank_[rank.local].buffers[0].get() + offset, recv};
  const Shape shape(cell, harness_.machine().ranks);
  std::byte* const own_part = recv + rank.number * shape.part_bytes;
  return {shape.send_parts < shape.recv_parts ? own_part : recv, shape.recv_parts < shape.send_parts ? own_part : recv};
}

void LibraryUnderTest::issue_one(const Rank& rank, const Cell& cell, Buffers buffers, std::size_t count) const {
  constexpr int kRoot = 0;
  ncclComm_t comm = comm_of(rank);
  cudaStream_t stream = rank.device->stream();
  if (cell.between_kernels) rank.gpu->queue_empty_kernel();
  const auto collective = [&](const auto& function, auto... particular) {
    api_.call(function, buffers.send, buffers.recv, count, cell.type, particular..., comm, stream);
  };
  switch (cell.collective) {
    case Collective::AllReduce:
      return collective(api_.AllReduce, cell.op);
    case Collective::ReduceScatter:
      return collective(api_.ReduceScatter, cell.op);
    case Collective::Reduce:
      return collective(api_.Reduce, cell.op, kRoot);
    case Collective::AllGather:
      return collective(api_.AllGather);
    case Collective::AlltoAll:
      return collective(api_.AlltoAll);
    case Collective::Broadcast:
      return collective(api_.Broadcast, kRoot);
    case Collective::Gather:
      return collective(api_.Gather, kRoot);
    case Collective::Scatter:
      return collective(api_.Scatter, kRoot);
    case Collective::SendRecv:
      const int ranks = harness_.machine().ranks;
      api_.call(api_.Send, buffers.send, count, cell.type, (rank.number + 1) % ranks, comm, stream);
      api_.call(api_.Recv, buffers.recv, count, cell.type, (rank.number + ranks - 1) % ranks, comm, stream);
  }
}

void LibraryUnderTest::issue(ThreadRanks thread_ranks, const Cell& cell, int calls) const {
  const std::size_t count = Shape(cell, harness_.machine().ranks).count;
  for (int call = 0; call < calls; ++call)
    together(thread_ranks, cell.collective == Collective::SendRecv,
             [&](const Rank& rank) { issue_one(rank, cell, buffers(rank, cell), count); });
}

void LibraryUnderTest::wait(ThreadRanks thread_ranks) const {
  for (const Rank& rank : thread_ranks) {
    rank.device->wait();
    ncclResult_t state = ncclSuccess;
    api_.call(api_.CommGetAsyncError, comm_of(rank), &state);
    try {
      api_.check(state, "the communicator failed");
    } catch (const Refusal& fault) {
      throw std::runtime_error(fault.what());
    }
  }
}

void LibraryUnderTest::finish() {
  harness_.each_rank([&](const Rank& rank) { deregister_buffers(rank); });
  harness_.each_rank(
      [&](const Rank& rank) { api_.call(api_.CommDestroy, per_rank_[rank.local].comm.exchange(nullptr)); });
}

/// All at once, since freeing one rank's memory can wait for another's kernel.
void LibraryUnderTest::abort() {
  aborted_ = true;
  std::vector<std::jthread> threads;
  for (PerRank& own : per_rank_)
    if (ncclComm_t comm = own.comm.exchange(nullptr)) threads.emplace_back(api_.CommAbort.address, comm);
}

void with_library(const Harness& harness, const NcclApi& api, const std::function<void(LibraryUnderTest&)>& use) {
  LibraryUnderTest tested(harness, api);
  try {
    tested.start();
    use(tested);
    tested.finish();
  } catch (...) {
    tested.abort();
    throw;
  }
}

}  // namespace tutti::bench
