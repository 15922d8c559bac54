// The staged protocol, like NCCL's Simple: each block is a channel. It fills its slot in every peer's inbox, and a
// semaphore announces it. It works over any link, the network included.
#pragma once
#include "protocols/connector.hpp"
#include "protocols/protocol.hpp"

namespace tutti {

/// A clique's inboxes.
struct StagedMesh {
  static constexpr int kBuffers = 4;
  /// Keeps each channel's semaphore in a sector of its own.
  static constexpr int kSemaphoreSpacing = 4;

  Connector connector[kMaxPeers - 1];  ///< To each other member. Boxes are [channel][buffer][slot_bytes].
  std::uint64_t* rounds;               ///< One a channel.
  std::uint32_t slot_bytes;
  Clique clique;

  TUTTI_HD std::uint32_t slot(int channel, std::uint64_t round) const {
    return (channel * kBuffers + static_cast<std::uint32_t>(round) % kBuffers) * slot_bytes;
  }
};

/// Every member signals every other in every round, and sends round n only after it has received round n - 2. So when
/// it writes round n it has heard that its peers have read round n - 4, and four buffers suffice.
template <class Size>
class StagedProtocol {
 public:
  using Format = PlainRows;
  using Mesh = StagedMesh;
  using Batch = tutti::Batch<Size::kWidth>;
  static constexpr bool kOneStep = false;
  static constexpr bool kOverlaps = true;
  static constexpr bool kChannelsAreWarps = false;

  TUTTI_HD static ChannelState load_state(const Context& context, const Mesh& mesh, ChannelSlot slot) {
    return {mesh.rounds[slot.index], Block::all(context.is_healthy())};
  }

  TUTTI_HD StagedProtocol(const Context& context, const Mesh& mesh, ChannelSlot slot, ChannelState state,
                          PdlTrigger trigger = {})
      : context_(context), mesh_(mesh), channel_(slot.index), warp_(slot.warp), state_(state), trigger_(trigger) {}

  TUTTI_HD void save_state() const {
    if (Block::thread() == 0) mesh_.rounds[channel_] = state_.rounds;
  }

  TUTTI_HD bool is_healthy() const { return state_.healthy; }  ///< When the kernel started.
  TUTTI_HD int channel() const { return channel_; }
  TUTTI_HD Clique clique() const { return Size::of(mesh_.clique); }
  TUTTI_HD std::uint64_t rounds() const { return state_.rounds; }  ///< Opened so far.
  TUTTI_HD Round round(std::uint64_t number) const { return {number, clique().all(), clique().all()}; }
  TUTTI_HD Round open_round() { return round(++state_.rounds); }

  /// Shares a tile's rows among the block's warps. Refuses after a fault.
  template <class Body>
  TUTTI_HD bool each_step(int rows, Batch& batch, const Body& body) const {
    if (!state_.healthy) return false;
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

  /// For a clique within a host. The sync orders the whole block's reads and writes before one thread's release.
  TUTTI_HD void publish(Round round) const {
    Block::sync();
    each_in(round.tell, [&](int other) { mesh_.connector[other].signal(semaphore(), round.number); });
  }

  /// For any clique. The proxy sends `bytes_to(other)` of a slot, and `tickets[other]` must be flushed in the end.
  template <class BytesTo>
  TUTTI_HD void publish(Round round, const ProxyQueue& proxy, ProxyQueue::Ticket* tickets,
                        const BytesTo& bytes_to) const {
    Block::sync();
    each_in(round.tell, [&](int other) {
      const Connector::Put put{offset(round, 0), static_cast<std::uint64_t>(bytes_to(other)), semaphore(),
                               round.number};
      tickets[other] = mesh_.connector[other].post(put, proxy, context_.watch);
    });
  }

  /// A rank may exit as soon as its kernel ends, so what it has sent must be on its way by then.
  TUTTI_HD bool flush(const ProxyQueue& proxy, const ProxyQueue::Ticket* tickets) const {
    bool flushed = true;
    each_in(clique().all(),
            [&](int other) { flushed &= proxy.flush(tickets[other], context_.watch, mesh_.connector[other].peer); });
    return Block::all(flushed);
  }

  /// The sync passes each thread's acquire on to the whole block.
  TUTTI_HD bool await(Round round) {
    bool heard = true;
    each_in(round.hear,
            [&](int other) { heard &= mesh_.connector[other].wait(semaphore(), round.number, context_.watch); });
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
  /// Thread i of the block speaks to other member i.
  template <class Visit>
  TUTTI_HD void each_in(Others others, const Visit& visit) const {
    for (int other = Block::thread(); other < clique().ranks - 1; other += Block::threads())
      if (others.has(other)) visit(other);
  }

  /// On a CPU a slot's lines are in the peer's cache, and one thread can wait for few of them at a time.
  template <bool kToWrite>
  TUTTI_HD static void look_ahead([[maybe_unused]] const std::byte* slot, [[maybe_unused]] int rows_left) {
#ifndef __CUDA_ARCH__
    constexpr int kRowsAhead = 4;
    if (rows_left > kRowsAhead) prefetch_row<kToWrite>(slot + std::ptrdiff_t{kRowsAhead} * kRowBytes);
#endif
  }

  TUTTI_HD int semaphore() const { return channel_ * Mesh::kSemaphoreSpacing; }
  TUTTI_HD std::uint32_t offset(Round round, int row) const {
    return mesh_.slot(channel_, round.number) + row * kRowBytes;
  }

  const Context& context_;
  const Mesh& mesh_;
  int channel_;
  int warp_;
  ChannelState state_;
  PdlTrigger trigger_;
};

}  // namespace tutti
