// The packet protocol, like NCCL's LL and LL128: each warp is a channel, and exchanges one batch a round with the same
// warp of every peer.
#pragma once
#include <tutti/packet.hpp>

#include "protocols/protocol.hpp"

namespace tutti {

/// An inbox has a buffer of kMaxPeers rows for each channel and round parity: [other][depth], and tokens in the last
/// row.
struct PacketMesh {
  static constexpr int kTokenBytes = 32;

  std::byte* outbox[kMaxPeers - 1];        ///< This rank's first slot in each other's inbox.
  std::byte* token_outbox[kMaxPeers - 1];  ///< And its first token.
  const std::byte* inbox;                  ///< Peers write it.
  std::uint64_t* rounds;                   ///< One a channel.
  int channels_per_block;
  Clique clique;
  int ranks[kMaxPeers - 1];  ///< Each other's, in the communicator.

  TUTTI_HD int slot_of(ChannelSlot slot) const { return slot.block * channels_per_block + slot.warp; }
  TUTTI_HD static constexpr int token_offset(int other, int wire_bytes) {
    return (kMaxPeers - 1) * wire_bytes + other * kTokenBytes;
  }
};

/// In every round every rank hears from every other: rows, or else a token that holds only the round's number.
/// Hearing from a peer in round n proves that it has finished reading round n - 1, so two buffers suffice.
template <class PacketFormat, class Size>
class PacketProtocol {
 public:
  using Format = PacketFormat;
  using Mesh = PacketMesh;
  using Batch = tutti::Batch<Size::kWidth>;
  static constexpr bool kOneStep = true;  ///< A batch still holds this rank's own rows when the others' arrive.
  static constexpr bool kOverlaps = false;
  static constexpr bool kChannelsAreWarps = true;

  TUTTI_HD static ChannelState load_state(const Context& context, const Mesh& mesh, ChannelSlot slot) {
    return {mesh.rounds[mesh.slot_of(slot)], context.is_healthy()};
  }

  TUTTI_HD PacketProtocol(const Context& context, const Mesh& mesh, ChannelSlot slot, ChannelState state,
                          PdlTrigger trigger = {})
      : context_(context),
        mesh_(mesh),
        channel_(slot.index),
        slot_(mesh.slot_of(slot)),
        state_(state),
        trigger_(trigger) {}

  TUTTI_HD void save_state() const {
    if (Warp::thread() == 0) mesh_.rounds[slot_] = state_.rounds;
    Warp::sync();
  }

  TUTTI_HD int channel() const { return channel_; }
  TUTTI_HD Clique clique() const { return Size::of(mesh_.clique); }
  TUTTI_HD std::uint64_t rounds() const { return state_.rounds; }  ///< Opened so far.
  TUTTI_HD Round round(std::uint64_t number) const { return {number, clique().all(), clique().all()}; }
  TUTTI_HD Round open_round() { return round(++state_.rounds); }

  template <class Body>
  TUTTI_HD bool each_step(int rows, Batch& /*batch*/, const Body& body) const {
    return body(Step{0, rows});
  }

  /// Refuses after a fault. Looking only here lets the input's loads overlap the load of that flag.
  TUTTI_HD bool send(Round round, Others to, Step step, Batch& batch, bool send_own) const {
    if (!Warp::all(state_.healthy)) return false;
    const unsigned buffer = buffer_offset(round);
    if constexpr (Format::kFlagsWrap)
      if (round.number % kRefreshPeriod < 2) refresh(round);
    batch.each_outgoing(to, step, send_own, [&](const Row& row, int other, int depth) {
      Format::write(mesh_.outbox[other] + buffer + depth * Format::kWireBytes, row, round.number);
    });
    round.tell.without(to).thread_each([&](int other) {
      store_ordered(reinterpret_cast<std::uint64_t*>(mesh_.token_outbox[other] + buffer), round.number);
    });
    return true;
  }

  /// Packets announce themselves.
  TUTTI_HD void publish(Round /*round*/) const {}
  TUTTI_HD bool await(Round /*round*/) const { return true; }

  TUTTI_HD bool receive(Round round, Others from, Step step, Batch& batch) {
    const std::byte* const slots = mesh_.inbox + buffer_offset(round);
    for (SpinWait spin;;) {
      // Issue every load before testing any, to pay one memory latency rather than one a peer.
      Poll<Format> poll(round.number);
      batch.each(from, step, [&](Row& row, int other, int depth) {
        poll.fetch(row, slots + other * kSenderBytes + depth * Format::kWireBytes);
      });
      round.hear.without(from).thread_each([&](int other) { poll.require(has_token(slots, other, round)); });
      batch.each(from, step, [&](const Row& row, int, int) { poll.inspect(row); });
      if (poll.is_complete()) break;
      if (!spin.should_check_abort()) continue;
      report_missing(slots, round);
      if (!Warp::all(!context_.watch.stopped())) return false;
    }
    if (round.is_last_part) trigger_.heard_from_all();
    return true;
  }

 private:
  static constexpr std::uint64_t kRefreshPeriod = 1 << 29;
  static constexpr int kSenderBytes = Batch::kDepth * Format::kWireBytes;

  TUTTI_HD unsigned buffer_offset(Round round) const {
    return (slot_ * 2 + static_cast<unsigned>(round.number) % 2) * kMaxPeers * Format::kWireBytes;
  }

  TUTTI_HD static bool has_token(const std::byte* slots, int other, Round round) {
    const std::byte* const token = slots + Mesh::token_offset(other, Format::kWireBytes);
    return load_ordered(reinterpret_cast<const std::uint64_t*>(token)) == round.number;
  }

  /// Overwrites the slots that some calls never touch, before their old flags can come round again.
  TUTTI_HD void refresh(Round round) const {
    TUTTI_NO_UNROLL
    for (int other = 0; other < clique().ranks - 1; ++other)
      for (int depth = 0; round.tell.has(other) && depth < Batch::kDepth; ++depth)
        Format::write(mesh_.outbox[other] + buffer_offset(round) + depth * Format::kWireBytes, {}, round.number - 2);
  }

  /// Inline, since a call from the polling loop would push the batch's rows out of their registers.
  TUTTI_HD void report_missing(const std::byte* slots, Round round) const {
    round.hear.thread_each([&](int other) {
      if (!Format::is_arriving(slots + other * kSenderBytes, round.number) && !has_token(slots, other, round))
        context_.watch.report_waiting_for(mesh_.ranks[other]);
    });
  }

  const Context& context_;
  const Mesh& mesh_;
  int channel_;
  int slot_;
  ChannelState state_;
  PdlTrigger trigger_;
};

}  // namespace tutti
