// One block's part in a call across levels. Each phase goes over the protocol that suits its level: the call's own
// within a host, and the staged one across the network.
#pragma once
#include "algos/levels/exchange.hpp"
#include "algos/levels/schedule.hpp"
#include "algos/levels/staged_exchange.hpp"

namespace tutti {

/// As many as fit in 4 KiB of kernel parameters.
inline constexpr int kMaxLevelsCalls = 40;

struct LevelsArguments {
  Context context;
  const HierarchyView* view;
  int view_bytes;
  ProxyQueue proxy;
  DirectMesh direct;     ///< A direct call has a launch of its own.
  bool has_spare_block;  ///< The first, which only logs.
  bool triggers_early;   ///< See PdlTrigger.
  int count;
  LevelsCall calls[kMaxLevelsCalls];
};
static_assert(sizeof(LevelsArguments) <= 4096);

using Barriers = DirectProtocol<UpTo<kMaxPeers>>;

/// Those of a direct call that this block has opened.
TUTTI_HD Barriers barriers_of(const LevelsArguments& arguments, ChannelSlot slot) {
  return {arguments.context, arguments.direct, slot, {arguments.direct.rounds[slot.index], true}};
}

/// What a block's threads share. A small call is one long chain of waits, so all that can be worked out beforehand is,
/// by many threads at once.
struct LevelsState {
  static constexpr int kMaxLevels = HierarchyView::kMaxLevels;

  /// Each warp has its own copy, so that it needs no barrier to count.
  struct Rounds {
    std::uint64_t packets;
    std::uint64_t sent;  ///< By the staged protocol.
    std::uint64_t received;
  };

  HierarchyView view;
  LevelsCall call;                  ///< The present one.
  Phase phases[2][2 * kMaxLevels];  ///< By the tile's parity, since two tiles can be in a phase.
  Rounds rounds[kMaxLevels][kMaxWarpsPerBlock];
  ProxyQueue::Ticket tickets[kMaxLevels][kMaxPeers];  ///< The last request for each other member.
};

template <class PacketFormat, class Reducer>
class LevelsChannel {
 public:
  TUTTI_HD LevelsChannel(const LevelsArguments& arguments, LevelsState& state, ChannelSlot slot)
      : arguments_(arguments), state_(state), slot_(slot) {}

  TUTTI_HD int phases() const { return Schedule::phases(state_.view, call().shape); }
  TUTTI_HD int top_phase() const { return state_.view.top; }
  TUTTI_HD std::int64_t tiles() const { return state_.call.tiles_of(slot_.index); }
  /// Packets have too few buffers.
  TUTTI_HD bool may_overlap() const { return !uses_packets(call().protocol); }

  /// From the last stage to the first. But with one shot at the top, the next tile is sent there before this one is
  /// awaited, so that the link always has one.
  TUTTI_HD int stage_in(int turn) const {
    const int stage = phases() - turn, top = top_phase();
    if (call().shape != Shape::OneShot) return stage;
    return stage == top ? top + 1 : stage == top + 1 ? top : stage;
  }

  /// Works out every phase for the tile that starts it next: phase p for tile `newest - lag * p` of the channel's
  /// `count`.
  TUTTI_HD void describe(std::int64_t newest, int lag, std::int64_t count) const {
    const HierarchyView& view = state_.view;
    const Placement* const placement = call().protocol == ProtocolKind::Direct ? &arguments_.direct.placement : nullptr;
    const int buffers = HierarchyView::carry_buffers(view.top);
    Block::sync();
    TUTTI_NO_UNROLL
    for (int i = Block::thread(); i < phases() * kMaxPeers; i += Block::threads()) {
      const int number = i / kMaxPeers;
      const std::int64_t tile = newest - lag * number;
      if (tile < 0 || tile >= count) continue;
      std::byte* const carry =
          view.carries + (slot_.index * buffers + (lag == 0 ? 0 : tile % buffers)) * view.carry_bytes;
      const Schedule schedule(view, state_.call, placement, slot_.index + tile * call().channels, carry);
      schedule.describe(number, i % kMaxPeers, state_.phases[tile & 1][number]);
    }
    Block::sync();
  }

  TUTTI_HD bool takes(int number, std::int64_t tile) const { return state_.phases[tile & 1][number].is_taken; }

  /// Sends a phase's messages, and waits for nobody.
  TUTTI_HD void start(int number, std::int64_t tile) const {
    const Phase& phase = state_.phases[tile & 1][number];
    if (!phase.is_taken || phase.is_direct) return;
    if (!has_packets(phase)) return send_staged(phase);
    phase.is_aligned ? send_packets<true>(*this, phase) : send_packets<false>(*this, phase);
  }

  /// Receives them. Returns false if the communicator stopped first.
  TUTTI_HD bool finish(int number, std::int64_t tile) const {
    Phase& phase = state_.phases[tile & 1][number];
    if (!phase.is_taken) return true;
    if (!phase.is_direct && !has_packets(phase)) return receive_staged(phase);
    if (!phase.is_direct)
      return Block::all(phase.is_aligned ? receive_packets<true>(*this, phase) : receive_packets<false>(*this, phase));
    if (!members_remain(*this)) return false;
    phase.is_aligned ? move_directly<true>(*this, phase) : move_directly<false>(*this, phase);
    Block::sync();
    return members_remain(*this);  // Or what was read may be its poison, which must not reach another host.
  }

 private:
  using Any = UpTo<kMaxPeers>;

  TUTTI_HD const Call& call() const { return state_.call.call; }
  TUTTI_HD const Level& level(const Phase& phase) const { return state_.view.level[phase.level]; }
  TUTTI_HD LevelsState::Rounds& rounds(const Phase& phase) const { return state_.rounds[phase.level][slot_.warp]; }

  TUTTI_HD bool has_packets(const Phase& phase) const {
    return uses_packets(call().protocol) && level(phase).has_packets;
  }

  template <class Format, bool kAligned>
  TUTTI_HD Exchange<Format, kAligned, Reducer> exchange(const Phase& phase) const {
    return {phase, state_.view, call(), slot_.warp};
  }

  TUTTI_HD void send_staged(const Phase& phase) const {
    const std::uint32_t slot = level(phase).staged.slot(slot_.index, count_round(rounds(phase).sent));
    StagedExchange<Reducer>(phase, state_.view, call()).send(slot);
    publish(*this, phase);
  }

  TUTTI_HD bool receive_staged(Phase& phase) const {
    if (!await(*this, phase)) return false;
    StagedExchange<Reducer>(phase, state_.view, call()).receive();
    Block::sync();
    return true;
  }

  /// The whole warp calls it.
  TUTTI_HD static std::uint64_t count_round(std::uint64_t& counter) {
    const std::uint64_t number = counter + 1;
    Warp::sync();
    if (Warp::thread() == 0) counter = number;
    Warp::sync();
    return number;
  }

  // The rest are out of line, so that each has all the registers, and one copy serves every level.

  template <bool kAligned>
  static TUTTI_HD_COLD void send_packets(LevelsChannel self, const Phase& phase) {
    const auto exchange = self.exchange<PacketFormat, kAligned>(phase);
    if (!exchange.has_rows()) return;
    const std::uint64_t number = count_round(self.rounds(phase).packets);
    PacketProtocol<PacketFormat, Any> protocol(self.arguments_.context, self.level(phase).packets, self.slot_,
                                               {number, true});
    exchange.send(protocol, protocol.round(number));
    protocol.save_state();
  }

  template <bool kAligned>
  static TUTTI_HD_COLD bool receive_packets(LevelsChannel self, const Phase& phase) {
    const std::uint64_t number = self.rounds(phase).packets;
    PacketProtocol<PacketFormat, Any> protocol(self.arguments_.context, self.level(phase).packets, self.slot_,
                                               {number, true});
    return self.exchange<PacketFormat, kAligned>(phase).receive(protocol, protocol.round(number));
  }

  static TUTTI_HD_COLD void publish(LevelsChannel self, const Phase& phase) {
    const std::uint64_t number = self.rounds(phase).sent;
    const StagedProtocol<Any> protocol(self.arguments_.context, self.level(phase).staged, self.slot_, {number, true});
    protocol.publish(protocol.round(number), self.arguments_.proxy, self.state_.tickets[phase.level],
                     [&](int other) { return phase.source[other].bytes; });
    protocol.save_state();
  }

  /// A level's rounds are received in the order in which they were sent.
  static TUTTI_HD_COLD bool await(LevelsChannel self, Phase& phase) {
    const std::uint64_t number = count_round(self.rounds(phase).received);
    const StagedMesh& mesh = self.level(phase).staged;
    for (int other = Block::thread(); other < mesh.clique.ranks - 1; other += Block::threads())
      phase.inbox[other] = mesh.connector[other].inbox + mesh.slot(self.slot_.index, number);
    StagedProtocol<Any> protocol(self.arguments_.context, mesh, self.slot_, {number, true});
    return protocol.await(protocol.round(number));
  }

  /// A member may have given up while this block waited for the network.
  static TUTTI_HD_COLD bool members_remain(LevelsChannel self) {
    return barriers_of(self.arguments_, self.slot_).await_greetings();
  }

  template <bool kAligned>
  static TUTTI_HD_COLD void move_directly(LevelsChannel self, const Phase& phase) {
    self.exchange<PlainRows, kAligned>(phase).move_directly();
  }

  const LevelsArguments& arguments_;
  LevelsState& state_;
  ChannelSlot slot_;
};

}  // namespace tutti
