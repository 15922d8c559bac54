// Collectives over a hierarchy of cliques (see hierarchy.hpp). Each block is a channel, and takes one chunk at a time
// through its schedule by the staged protocol.
#pragma once
#include "algos/schedule.hpp"
#include "protocols/poison.hpp"
#include "protocols/reducers.hpp"

namespace tutti {

/// As many as fit in 4 KiB of kernel parameters.
inline constexpr int kMaxLevelsCalls = 48;

/// One for each member of a clique.
inline constexpr int kLevelsWarps = kMaxPeers;

struct LevelsArguments {
  Context context;
  const HierarchyView* view;
  ProxyQueue queue;
  bool has_spare_block;  ///< The first, which only logs.
  int count;
  LevelsCall calls[kMaxLevelsCalls];
};

/// What a channel's threads share. A small call is one long chain of waits, so all that can be worked out beforehand
/// is, by many threads at once.
struct ChannelNotes {
  struct Exchange {
    Range outgoing[kMaxPeers];
    Range incoming[kMaxPeers];
    bool taken;
  };

  HierarchyView view;
  Chunk chunk;
  Range input;   ///< The chunk's blocks that this rank has.
  Range output;  ///< And those that it wants.
  Exchange exchanges[2 * HierarchyView::kMaxLevels];
  std::uint64_t rounds[HierarchyView::kMaxLevels];
  ProxyQueue::Ticket tickets[HierarchyView::kMaxLevels][kMaxPeers];  ///< The last request for each member.
};

/// One channel's part in one call.
template <class Reducer>
class LevelsChannel {
 public:
  TUTTI_HD LevelsChannel(const LevelsArguments& arguments, const LevelsCall& levels_call, const Grid& grid, int channel,
                         ChannelNotes& notes)
      : arguments_(arguments),
        levels_call_(levels_call),
        call_(levels_call.call),
        grid_(grid),
        channel_(channel),
        notes_(notes),
        view_(notes.view),
        work_(view_.workspace + std::int64_t{channel} * view_.chunk_bytes) {}

  TUTTI_HD bool run() {
    const std::int64_t chunks = levels_call_.chunking.chunks(call_.bytes());
    for (std::int64_t chunk = channel_; chunk < chunks; chunk += call_.channels) {
      plan(chunk);
      if (!set_out()) return false;
      TUTTI_NO_UNROLL
      for (int phase = 0; phase < Schedule::phases(view_); ++phase)
        if (notes_.exchanges[phase].taken && !exchange(Schedule::phase(view_, phase), notes_.exchanges[phase]))
          return false;
      give_output();
    }
    return true;
  }

 private:
  TUTTI_HD Kind kind() const { return call_.signature.kind; }
  TUTTI_HD int ranks() const { return arguments_.context.ranks; }
  TUTTI_HD int warp() const { return grid_.warp_in_block; }

  TUTTI_HD void plan(std::int64_t chunk) {
    for (int i = Block::thread(); i < Schedule::phases(view_) * kMaxPeers; i += Block::threads()) {
      const Phase phase = Schedule::phase(view_, i / kMaxPeers);
      const int member = i % kMaxPeers, self = view_.level[phase.height].index;
      if (member >= view_.level[phase.height].members) continue;
      const Schedule schedule(view_, levels_call_, ranks(), chunk);
      ChannelNotes::Exchange& exchange = notes_.exchanges[i / kMaxPeers];
      exchange.outgoing[member] = schedule.message(phase, self, member);
      exchange.incoming[member] = schedule.message(phase, member, self);
      if (member == 0) exchange.taken = schedule.takes(phase);
      if (i > 0) continue;
      notes_.chunk = schedule.chunk();
      notes_.input = notes_.chunk.shards_in(schedule.input());
      notes_.output = notes_.chunk.shards_in(schedule.output());
    }
    Block::sync();
  }

  /// Refuses after a fault. Looking only at the end lets the input's loads overlap the load of that flag.
  TUTTI_HD bool set_out() {
    grid_.pdl_wait();
    const std::uint64_t broken = load_relaxed(arguments_.context.broken);
    if (warp() == Block::warps() - 1)
      for (int height = Warp::thread(); height < view_.levels; height += kWarpThreads)
        notes_.rounds[height] = view_.level[height].mesh.rounds[channel_];
    take_input();
    return Block::all(broken == 0);
  }

  /// Calls `visit(its piece in the workspace, block, warp_group)` for each of `blocks`.
  template <class Visit>
  TUTTI_HD void each_piece(Range blocks, const Visit& visit) const {
    const Chunk& chunk = notes_.chunk;
    const bool one_a_warp = blocks.size() >= Block::warps();
    TUTTI_NO_UNROLL
    for (int block = blocks.begin + (one_a_warp ? warp() : 0); block < blocks.end;
         block += one_a_warp ? Block::warps() : 1)
      visit(aligned(work_ + (block - chunk.shards.begin) * chunk.pitch()), block,
            one_a_warp ? WarpGroup{0, 1} : WarpGroup{warp(), Block::warps()});
  }

  TUTTI_HD void take_input() const {
    const Chunk& chunk = notes_.chunk;
    each_piece(notes_.input, [&](std::byte* piece, int block, WarpGroup warp_group) {
      const int receiver = kind() == Kind::AllToAll ? block % ranks() : scatters(kind()) ? view_.rank_at[block] : 0;
      copy_rows(piece, call_.send + receiver * call_.bytes() + chunk.offset, chunk.piece, warp_group.warp,
                warp_group.warps);
    });
    const Reducer reducer(call_, ranks());
    if (!reducer.alters_input()) return;
    Block::sync();
    for (int at = warp() * kRowBytes; at < chunk.whole().end; at += Block::warps() * kRowBytes) {
      const Rows<PlainRows> rows(aligned(work_ + at), in_units(chunk.whole().end - at));
      Row row{};
      rows.load(row);
      reducer.prepare(row);
      rows.store(row);
    }
  }

  TUTTI_HD void give_output() const {
    const Chunk& chunk = notes_.chunk;
    each_piece(notes_.output, [&](std::byte* piece, int block, WarpGroup warp_group) {
      if (kind() == Kind::AllToAll && block % ranks() != arguments_.context.rank) return;
      const int sender = gathers(kind()) ? view_.rank_at[kind() == Kind::AllToAll ? block / ranks() : block] : 0;
      copy_rows(call_.recv + sender * call_.bytes() + chunk.offset, piece, chunk.piece, warp_group.warp,
                warp_group.warps);
    });
    Block::sync();
  }

  /// One round of the staged protocol, with a message of its own size for each member.
  TUTTI_HD bool exchange(Phase phase, const ChannelNotes::Exchange& exchange) {
    const Level& level = view_.level[phase.height];
    const std::uint64_t round = notes_.rounds[phase.height] + 1, slot = level.mesh.slot(channel_, round);
    each_message(level, exchange.outgoing, [&](const Channel& connector, Range range, WarpGroup warp_group) {
      copy(connector.outbox + slot, work_ + range.begin, range.size(), warp_group);
    });
    if (!deliver(phase.height, round, exchange)) return false;

    if (Reducer::kReduces && phase.up && reduces(kind())) {
      if constexpr (Reducer::kReduces) reduce(phase.height, slot, exchange.incoming[level.index]);
    } else {
      each_message(level, exchange.incoming, [&](const Channel& connector, Range range, WarpGroup warp_group) {
        copy(work_ + range.begin, connector.inbox + slot, range.size(), warp_group);
      });
    }
    Block::sync();
    return true;
  }

  /// Calls `visit(connector, range, warp_group)` for each other member. Small messages get a warp each.
  template <class Visit>
  TUTTI_HD void each_message(const Level& level, const Range* ranges, const Visit& visit) const {
    const bool apart = levels_call_.chunking.undivided;
    TUTTI_NO_UNROLL
    for (int member = apart ? warp() : 0; member < level.members; member += apart ? Block::warps() : 1)
      if (member != level.index)
        visit(level.mesh.connector[member], ranges[member],
              apart ? WarpGroup{0, 1} : WarpGroup{warp(), Block::warps()});
  }

  /// Thread m of the block speaks to member m.
  TUTTI_HD bool deliver(int height, std::uint64_t round, const ChannelNotes::Exchange& exchange) {
    const Level& level = view_.level[height];
    const AbortHandle& watch = arguments_.context.watch;
    const int semaphore = channel_ * StagedMesh::kSemaphoreSpacing;
    const auto thread_each_other = [&](const auto& visit) {
      for (int member = Block::thread(); member < level.members; member += Block::threads())
        if (member != level.index) visit(member, level.mesh.connector[member]);
    };
    Block::sync();
    if (Block::thread() == 0) level.mesh.rounds[channel_] = notes_.rounds[height] = round;
    thread_each_other([&](int member, const Channel& connector) {
      const auto bytes = static_cast<std::uint64_t>(exchange.outgoing[member].size());
      notes_.tickets[height][member] =
          connector.post({level.mesh.slot(channel_, round), bytes, semaphore, round}, arguments_.queue, watch);
    });
    bool heard = true;
    thread_each_other([&](int, const Channel& connector) { heard &= connector.wait(semaphore, round, watch); });
    return Block::all(heard);
  }

  TUTTI_HD void reduce(int height, std::uint64_t slot, Range range) const {
    const Level& level = view_.level[height];
    const Reducer reducer(call_, ranks(), {.first = height == 0, .last = height == view_.top});
    const Clique clique{level.index, level.members};
    for (int at = warp() * kRowBytes; at < range.size(); at += Block::warps() * kRowBytes) {
      const auto rows_of = [&](int member) {
        const std::byte* start =
            member == clique.rank ? work_ + range.begin : level.mesh.connector[member].inbox + slot;
        return Rows<PlainRows>(aligned(start + at), in_units(range.size() - at));
      };
      const Step step{0, 1};
      Batch<kMaxPeers> batch;
      batch.load(clique, true, clique.all(), step, rows_of);
      batch.reduce(clique, step, reducer);
      batch.store_own(step, rows_of(clique.rank));
    }
  }

  // The workspace and the boxes hold whole units. Saying so leaves the code for unaligned rows out of their copies.
  template <class Byte>
  TUTTI_HD static Byte* aligned(Byte* address) {
    return static_cast<Byte*>(__builtin_assume_aligned(address, kSliceUnit));
  }
  TUTTI_HD static int in_units(int bytes) { return bytes & -kSliceUnit; }
  TUTTI_HD static void copy(std::byte* to, const std::byte* from, int bytes, WarpGroup warp_group) {
    copy_rows(aligned(to), aligned(from), in_units(bytes), warp_group.warp, warp_group.warps);
  }

  const LevelsArguments& arguments_;
  const LevelsCall& levels_call_;
  const Call& call_;
  const Grid& grid_;
  int channel_;
  ChannelNotes& notes_;
  const HierarchyView& view_;
  std::byte* work_;
};

/// Calls one after another. The kernel with AnyReducer takes any mixture of reductions and copies.
template <class Reducer>
class LevelsKernel {
 public:
  using Arguments = LevelsArguments;
  static constexpr int kWarps = kLevelsWarps;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    const Context& context = arguments.context;
    grid.once([&] {
      if (Warp::thread() == 0)
        context.log.record(arguments.count, [&](int i) { return arguments.calls[i].call.signature; });
    });
    BlockShared<ChannelNotes> notes;
    begin_notes(*notes, *arguments.view);
    const int channel = grid.block - (arguments.has_spare_block ? 1 : 0);
    bool completed = true, has_run = false;
    for (int i = 0; completed && i < arguments.count; ++i) {
      const LevelsCall& levels_call = arguments.calls[i];
      if (channel < 0 || channel >= levels_call.call.channels) continue;
      completed = LevelsChannel<Reducer>(arguments, levels_call, grid, channel, *notes).run();
      has_run = true;
    }
    if (completed && (has_run ? flush(*notes, arguments) : is_healthy(grid, arguments))) return;
    const Poison poison(context, grid.warp_group());
    for (int i = 0; i < arguments.count; ++i) poison.fill(arguments.calls[i].call, context);
  }

 private:
  TUTTI_HD static void begin_notes(ChannelNotes& notes, const HierarchyView& view) {
    copy_in_block(notes.view, view);
    for (int i = Block::thread(); i < HierarchyView::kMaxLevels * kMaxPeers; i += Block::threads())
      notes.tickets[i / kMaxPeers][i % kMaxPeers] = 0;
    Block::sync();
  }

  TUTTI_HD static bool is_healthy(const Grid& grid, const Arguments& arguments) {
    grid.pdl_wait();
    return Block::all(load_relaxed(arguments.context.broken) == 0);
  }

  /// A rank may exit as soon as its kernel ends, so what it has sent must be on its way by then.
  TUTTI_HD static bool flush(const ChannelNotes& notes, const Arguments& arguments) {
    bool flushed = true;
    for (int i = Block::thread(); i < notes.view.levels * kMaxPeers; i += Block::threads()) {
      const int height = i / kMaxPeers, member = i % kMaxPeers;
      flushed &= arguments.queue.flush(notes.tickets[height][member], arguments.context.watch,
                                       notes.view.level[height].mesh.connector[member].peer);
    }
    return Block::all(flushed);
  }
};

}  // namespace tutti
