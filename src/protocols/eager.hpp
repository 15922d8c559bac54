// Line packets for small rooted collectives, whose givers must not wait for their receivers. A channel has many
// buffers, and a sender waits only if the receiver is that many rounds behind.
#pragma once
#include <tutti/packet.hpp>

#include "protocols/protocol.hpp"

namespace tutti {

/// An inbox is [other][channel][buffer][depth] rows, and its credits are [other][channel].
struct EagerMesh {
  /// Between all of a sender's channels.
  static constexpr int kBuffers = 1024;
  static constexpr int kMostChannels = 128;
  /// Keeps each credit in a sector of its own.
  static constexpr int kCreditSpacing = 4;
  static constexpr int kCreditWords = kMostChannels * kCreditSpacing;

  std::byte* outbox[kMaxPeers - 1];          ///< This rank's part of each other's inbox.
  std::uint64_t* credit_out[kMaxPeers - 1];  ///< And of its credits.
  const std::byte* inbox;                    ///< Peers write it.
  const std::uint64_t* credits;              ///< The last round that each peer has finished. Peers write them.
  std::uint64_t* rounds;                     ///< One a channel.
  std::uint64_t* known_credits;  ///< [channel][other], beside the rounds: the credits as they were last read.
  int channels_per_block;
  int buffers_per_channel;  ///< A power of two.
  Clique clique;

  TUTTI_HD static constexpr int sender_bytes(int depth) { return kBuffers * depth * kRowBytes; }
};

/// Every rank counts every round, whether or not it has a part in it.
template <class Size>
class EagerProtocol {
 public:
  using Format = LinePackets;
  using Mesh = EagerMesh;
  using Batch = tutti::Batch<Size::kWidth>;
  static constexpr bool kOneStep = true;
  static constexpr bool kOverlaps = false;
  static constexpr bool kChannelsAreWarps = true;

  TUTTI_HD static int slot_of(const Mesh& mesh, ChannelSlot slot) {
    return slot.block * mesh.channels_per_block + slot.warp;
  }

  TUTTI_HD static ChannelState load_state(const Context& context, const Mesh& mesh, ChannelSlot slot) {
    return {mesh.rounds[slot_of(mesh, slot)], context.is_healthy()};
  }

  /// It never hears from all peers, so it does not trigger.
  TUTTI_HD EagerProtocol(const Context& context, const Mesh& mesh, ChannelSlot slot, ChannelState state,
                         PdlTrigger /*trigger*/)
      : context_(context), mesh_(mesh), channel_(slot.index), slot_(slot_of(mesh, slot)), state_(state) {}

  TUTTI_HD void save_state() const {
    if (Warp::thread() == 0) mesh_.rounds[slot_] = state_.rounds;
    Warp::sync();
  }

  TUTTI_HD int channel() const { return channel_; }
  TUTTI_HD Clique clique() const { return Size::of(mesh_.clique); }
  TUTTI_HD std::uint64_t rounds() const { return state_.rounds; }  ///< Opened so far.
  TUTTI_HD Round round(std::uint64_t number) const { return {number}; }
  TUTTI_HD Round open_round() { return round(++state_.rounds); }

  template <class Body>
  TUTTI_HD bool each_step(int rows, Batch& /*batch*/, const Body& body) const {
    return body(Step{0, rows});
  }

  TUTTI_HD bool send(Round round, Others to, Step step, Batch& batch, bool send_own) const {
    if (!await_credit(round, to)) return false;
    batch.each_outgoing(to, step, send_own, [&](const Row& row, int other, int depth) {
      Format::write(mesh_.outbox[other] + buffer_offset(round) + depth * kRowBytes, row, round.number);
    });
    return true;
  }

  TUTTI_HD void publish(Round /*round*/) const {}
  TUTTI_HD bool await(Round /*round*/) const { return true; }

  TUTTI_HD bool receive(Round round, Others from, Step step, Batch& batch) const {
    const std::byte* const slots = mesh_.inbox + buffer_offset(round);
    for (SpinWait spin;;) {
      Poll<Format> poll(round.number);
      batch.each(from, step, [&](Row& row, int other, int depth) {
        poll.fetch(row, slots + other * kSenderBytes + depth * kRowBytes);
      });
      batch.each(from, step, [&](const Row& row, int, int) { poll.inspect(row); });
      if (poll.is_complete()) break;
      if (!spin.should_check_abort()) continue;
      from.thread_each([&](int other) {
        if (!Format::is_arriving(slots + other * kSenderBytes, round.number))
          context_.watch.report_waiting_for(clique().rank_of(other));
      });
      if (!Warp::all(!context_.watch.stopped())) return false;
    }
    clique().all().thread_each(
        [&](int other) { store_ordered(mesh_.credit_out[other] + slot_ * Mesh::kCreditSpacing, round.number); });
    return true;
  }

 private:
  static constexpr int kSenderBytes = Mesh::sender_bytes(Batch::kDepth);

  TUTTI_HD unsigned buffer_offset(Round round) const {
    const unsigned buffer = static_cast<unsigned>(round.number) & (mesh_.buffers_per_channel - 1);
    return (slot_ * mesh_.buffers_per_channel + buffer) * Batch::kDepth * kRowBytes;
  }

  /// Waits until the receivers have read what the round's buffer held before. Refuses after a fault, without touching
  /// the inbox, since a graph may be replayed after that is gone.
  TUTTI_HD bool await_credit(Round round, Others to) const {
    bool going = state_.healthy;
    to.thread_each([&](int other) {
      std::uint64_t& known = mesh_.known_credits[slot_ * kMaxPeers + other];
      for (SpinWait spin; known + mesh_.buffers_per_channel < round.number && going;) {
        known = load_ordered(mesh_.credits + other * Mesh::kCreditWords + slot_ * Mesh::kCreditSpacing);
        going = spin.keep_waiting(context_.watch, clique().rank_of(other));
      }
    });
    return Warp::all(going);
  }

  const Context& context_;
  const Mesh& mesh_;
  int channel_;
  int slot_;
  ChannelState state_;
};

}  // namespace tutti
