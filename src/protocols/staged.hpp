// The staged protocol: each block is a channel. It fills its slot in every peer's inbox, and a semaphore announces it.
#pragma once
#include <tutti/channel.hpp>

#include "protocols/batch.hpp"
#include "protocols/channel.hpp"

namespace tutti {

/// A clique's inboxes.
struct StagedMesh {
  /// Keeps each channel's semaphore in a sector of its own.
  static constexpr int kSemaphoreSpacing = 4;

  Channel connector[kMaxPeers];  ///< Boxes are [channel][round parity][slot_bytes].
  std::uint64_t* rounds;         ///< One a channel, in device memory so that a replayed graph advances them.
  std::uint32_t slot_bytes;

  TUTTI_HD std::uint64_t slot(int channel, std::uint64_t round) const { return (channel * 2 + round % 2) * slot_bytes; }
};

/// A channel's state for one launch.
///
/// Its connectors are by other member. Every member signals every other in every round. Hearing from a peer in round n
/// proves that it has finished reading round n - 1, so two buffers suffice.
template <class Size>
class StagedProtocol {
 public:
  using Format = PlainRows;
  using Mesh = StagedMesh;
  using Batch = tutti::Batch<Size::kWidth>;
  static constexpr bool kOneStep = false;
  static constexpr bool kChannelsAreWarps = false;

  TUTTI_HD StagedProtocol(const Context& context, const Mesh& mesh, ChannelSlot channel, PdlTrigger trigger)
      : context_(context),
        mesh_(mesh),
        channel_(channel.index),
        warp_(channel.warp),
        round_(mesh.rounds[channel_]),
        healthy_(Block::all(load_relaxed(context.broken) == 0)),
        trigger_(trigger) {}

  TUTTI_HD ~StagedProtocol() {
    if (Block::thread() == 0) mesh_.rounds[channel_] = round_;
  }

  TUTTI_HD int channel() const { return channel_; }
  TUTTI_HD Clique clique() const { return Size::clique(context_); }
  TUTTI_HD Round open_round() { return {++round_, clique().all(), clique().all()}; }

  /// Shares a tile's rows among the block's warps. Refuses after a fault.
  template <class Body>
  TUTTI_HD bool each_step(int rows, Batch& batch, const Body& body) const {
    if (!healthy_) return false;
    for (int first = warp_ * Batch::kDepth; first < rows; first += Block::warps() * Batch::kDepth) {
      batch.forget();
      body(Step{first, rows - first});
    }
    return true;
  }

  TUTTI_HD bool send(Round round, Others to, Step step, Batch& batch, bool send_own) const {
    const std::uint32_t first = offset(round, step.first);
    batch.each_outgoing(to, step, send_own, [&](const Row& row, int other, int depth) {
      std::byte* const slot = mesh_.connector[other].outbox + first + depth * kRowBytes;
      look_ahead<true>(slot, step.rows - depth);
      Format::write(slot, row);
    });
    return true;
  }

  /// The sync orders the whole block's writes before one thread's release, and the closing one passes each thread's
  /// acquire on to the whole block.
  TUTTI_HD bool deliver(Round round) {
    const int semaphore = channel_ * Mesh::kSemaphoreSpacing, others = clique().ranks - 1;
    Block::sync();
    for (int other = Block::thread(); other < others; other += Block::threads())
      if (round.tell.has(other)) mesh_.connector[other].signal(semaphore, round.number);
    bool heard = true;
    for (int other = Block::thread(); other < others; other += Block::threads())
      if (round.hear.has(other)) heard &= mesh_.connector[other].wait(semaphore, round.number, context_.watch);
    if (!Block::all(heard)) return false;
    if (round.is_last_part) trigger_.heard_from_all();
    return true;
  }

  TUTTI_HD bool receive(Round round, Others from, Step step, Batch& batch) const {
    const std::uint32_t first = offset(round, step.first);
    batch.each(from, step, [&](Row& row, int other, int depth) {
      const std::byte* const slot = mesh_.connector[other].inbox + first + depth * kRowBytes;
      look_ahead<false>(slot, step.rows - depth);
      Format::read(row, slot);
    });
    return true;
  }

 private:
  /// On a CPU a slot's lines are in the peer's cache, and one thread can wait for few of them at a time.
  template <bool kToWrite>
  TUTTI_HD static void look_ahead([[maybe_unused]] const std::byte* slot, [[maybe_unused]] int rows_left) {
#ifndef __CUDA_ARCH__
    constexpr int kRowsAhead = 4;
    if (rows_left > kRowsAhead) prefetch_row<kToWrite>(slot + std::ptrdiff_t{kRowsAhead} * kRowBytes);
#endif
  }

  TUTTI_HD std::uint32_t offset(Round round, int row) const {
    return static_cast<std::uint32_t>(mesh_.slot(channel_, round.number)) + row * kRowBytes;
  }

  const Context& context_;
  const Mesh& mesh_;
  int channel_;
  int warp_;
  std::uint64_t round_;
  bool healthy_;
  PdlTrigger trigger_;
};

}  // namespace tutti
