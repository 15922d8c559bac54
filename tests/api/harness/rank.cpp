#include <algorithm>
#include <cstring>

#include "board.hpp"
#include "job.hpp"

namespace tutti::test {

Rank::Rank(Member member, Board& board, std::span<std::byte> memory, std::span<std::byte> staging)
    : Member(std::move(member)),
      stream(device().stream(index)),
      memory(memory),
      staging(staging),
      board_(board),
      all_memory_(memory) {}

cudaStream_t Rank::other_stream() const {
  const Selection selection(gpu);
  return device().stream(size() + index);
}

void Rank::barrier() {
  device().wait(stream);
  board_.meet();
}

const Memory& Rank::allocate(std::size_t bytes, MemoryKind kind) {
  barrier();
  allocations_.push_back(device().allocate(bytes, kind));
  barrier();
  return allocations_.back();
}

const Graph& Rank::capture(const Action& calls) {
  return graphs_.emplace_back(device().capture(stream, calls, [this] { board_.meet(); }));
}

const Member& Rank::adopt(ncclComm_t made, int index_there, Layout layout_there) {
  const std::lock_guard lock(mutex_);
  adopted_.push_back({made, index_there, std::move(layout_there)});
  int count = 0;
  int rank = 0;
  NCCL_OK(ncclCommCount(made, &count));
  NCCL_OK(ncclCommUserRank(made, &rank));
  if (count != adopted_.back().size() || rank != index_there) {
    throw Failure(join("is rank ", rank, " of ", count, ", not ", index_there, " of ", adopted_.back().size()));
  }
  return adopted_.back();
}

const Member& Rank::adopt(ncclComm_t made, const std::vector<int>& ranks) {
  const auto place = std::find(ranks.begin(), ranks.end(), index) - ranks.begin();
  return adopt(made, static_cast<int>(place), layout.subset(ranks));
}

void Rank::reset(bool abort) {
  graphs_.clear();
  for (; !adopted_.empty(); adopted_.pop_back()) {
    if (abort) {
      ncclCommAbort(adopted_.back().comm);
    } else {
      NCCL_OK(ncclCommDestroy(adopted_.back().comm));
    }
  }
  allocations_.clear();
  memory = all_memory_;
}

void Rank::abort_all() {
  const std::lock_guard lock(mutex_);
  ncclCommAbort(comm);
  for (const Member& member : adopted_) ncclCommAbort(member.comm);
}

std::byte* Rank::take(std::size_t bytes) {
  const std::size_t rounded = (bytes + 255) / 256 * 256;
  if (rounded > memory.size()) throw Failure(join("the harness has no room for ", bytes, " bytes"));
  std::byte* const taken = memory.data();
  memory = memory.subspan(rounded);
  return taken;
}

// A copy from pageable memory could wait for another rank's kernel.
void Rank::transfer(void* to, const void* from, std::size_t bytes, bool upload) {
  if (bytes == 0) return;
  if (upload) std::memcpy(staging.data(), from, bytes);
  device().copy(upload ? to : staging.data(), upload ? staging.data() : from, bytes, stream);
  if (!upload) std::memcpy(to, staging.data(), bytes);
}

}  // namespace tutti::test
