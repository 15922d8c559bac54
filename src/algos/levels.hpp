// Collectives over a hierarchy of groups (see hierarchy.hpp). Each block is a lane, and takes one chunk at a time
// through its itinerary by the staged protocol.
#pragma once
#include "algos/itinerary.hpp"
#include "algos/poison.hpp"
#include "algos/reducers.hpp"

namespace tutti {

/// As many as fit in 4 KiB of kernel parameters.
inline constexpr int kMaxClimbs = 48;

/// One for each member of a group.
inline constexpr int kLevelsWarps = kMaxPeers;

struct LevelsArguments {
  Context context;
  const Ladder* ladder;
  ProxyQueue queue;
  bool has_spare_block;  ///< The first, which only logs.
  int count;
  Climb climbs[kMaxClimbs];
};

/// What a lane's threads share. A small call is one long chain of waits, so all that can be worked out beforehand is,
/// by many threads at once.
struct LaneNotes {
  struct Exchange {
    Range outgoing[kMaxPeers];
    Range incoming[kMaxPeers];
    bool taken;
  };

  Ladder ladder;
  Chunk chunk;
  Range input;   ///< The chunk's blocks that this rank has.
  Range output;  ///< And those that it wants.
  Exchange exchanges[2 * Ladder::kMaxLevels];
  std::uint64_t rounds[Ladder::kMaxLevels];
  ProxyQueue::Ticket tickets[Ladder::kMaxLevels][kMaxPeers];  ///< The last request for each member.
};

/// One lane's part in one call.
template <class Reducer>
class Climber {
 public:
  TUTTI_HD Climber(const LevelsArguments& arguments, const Climb& climb, const Grid& grid, int lane, LaneNotes& notes)
      : arguments_(arguments),
        climb_(climb),
        call_(climb.call),
        grid_(grid),
        lane_(lane),
        notes_(notes),
        ladder_(notes.ladder),
        work_(ladder_.workspace + std::int64_t{lane} * ladder_.chunk_bytes) {}

  TUTTI_HD bool run() {
    const std::int64_t chunks = climb_.chunking.chunks(call_.bytes());
    for (std::int64_t chunk = lane_; chunk < chunks; chunk += call_.lanes) {
      plan(chunk);
      if (!set_out()) return false;
      TUTTI_NO_UNROLL
      for (int leg = 0; leg < Itinerary::legs(ladder_); ++leg)
        if (notes_.exchanges[leg].taken && !exchange(Itinerary::leg(ladder_, leg), notes_.exchanges[leg])) return false;
      give_output();
    }
    return true;
  }

 private:
  TUTTI_HD Kind kind() const { return call_.signature.kind; }
  TUTTI_HD int ranks() const { return arguments_.context.ranks; }
  TUTTI_HD int warp() const { return grid_.warp_in_block; }

  TUTTI_HD void plan(std::int64_t chunk) {
    for (int i = Block::thread(); i < Itinerary::legs(ladder_) * kMaxPeers; i += Block::threads()) {
      const Leg leg = Itinerary::leg(ladder_, i / kMaxPeers);
      const int member = i % kMaxPeers, self = ladder_.level[leg.height].index;
      if (member >= ladder_.level[leg.height].members) continue;
      const Itinerary itinerary(ladder_, climb_, ranks(), chunk);
      LaneNotes::Exchange& exchange = notes_.exchanges[i / kMaxPeers];
      exchange.outgoing[member] = itinerary.message(leg, self, member);
      exchange.incoming[member] = itinerary.message(leg, member, self);
      if (member == 0) exchange.taken = itinerary.takes(leg);
      if (i > 0) continue;
      notes_.chunk = itinerary.chunk();
      notes_.input = notes_.chunk.blocks_in(itinerary.input());
      notes_.output = notes_.chunk.blocks_in(itinerary.output());
    }
    Block::sync();
  }

  /// Refuses after a fault. Looking only at the end lets the input's loads overlap the load of that flag.
  TUTTI_HD bool set_out() {
    grid_.await_predecessor();
    const std::uint64_t broken = load_relaxed(arguments_.context.broken);
    if (warp() == Block::warps() - 1)
      for (int height = Warp::thread(); height < ladder_.levels; height += kWarpThreads)
        notes_.rounds[height] = ladder_.level[height].mesh.rounds[lane_];
    take_input();
    return Block::all(broken == 0);
  }

  /// Calls `visit(its piece in the workspace, block, crew)` for each of `blocks`.
  template <class Visit>
  TUTTI_HD void each_piece(Range blocks, const Visit& visit) const {
    const Chunk& chunk = notes_.chunk;
    const bool one_a_warp = blocks.size() >= Block::warps();
    TUTTI_NO_UNROLL
    for (int block = blocks.begin + (one_a_warp ? warp() : 0); block < blocks.end;
         block += one_a_warp ? Block::warps() : 1)
      visit(aligned(work_ + (block - chunk.blocks.begin) * chunk.pitch()), block,
            one_a_warp ? Crew{0, 1} : Crew{warp(), Block::warps()});
  }

  TUTTI_HD void take_input() const {
    const Chunk& chunk = notes_.chunk;
    each_piece(notes_.input, [&](std::byte* piece, int block, Crew crew) {
      const int receiver = kind() == Kind::AllToAll ? block % ranks() : scatters(kind()) ? ladder_.rank_at[block] : 0;
      copy_rows(piece, call_.send + receiver * call_.bytes() + chunk.offset, chunk.piece, crew.warp, crew.warps);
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
    each_piece(notes_.output, [&](std::byte* piece, int block, Crew crew) {
      if (kind() == Kind::AllToAll && block % ranks() != arguments_.context.rank) return;
      const int sender = gathers(kind()) ? ladder_.rank_at[kind() == Kind::AllToAll ? block / ranks() : block] : 0;
      copy_rows(call_.recv + sender * call_.bytes() + chunk.offset, piece, chunk.piece, crew.warp, crew.warps);
    });
    Block::sync();
  }

  /// One round of the staged protocol, with a message of its own size for each member.
  TUTTI_HD bool exchange(Leg leg, const LaneNotes::Exchange& exchange) {
    const Level& level = ladder_.level[leg.height];
    const std::uint64_t round = notes_.rounds[leg.height] + 1, slot = level.mesh.slot(lane_, round);
    each_message(level, exchange.outgoing, [&](const Channel& channel, Range range, Crew crew) {
      copy(channel.outbox + slot, work_ + range.begin, range.size(), crew);
    });
    if (!deliver(leg.height, round, exchange)) return false;

    if (Reducer::kReduces && leg.up && reduces(kind())) {
      if constexpr (Reducer::kReduces) reduce(leg.height, slot, exchange.incoming[level.index]);
    } else {
      each_message(level, exchange.incoming, [&](const Channel& channel, Range range, Crew crew) {
        copy(work_ + range.begin, channel.inbox + slot, range.size(), crew);
      });
    }
    Block::sync();
    return true;
  }

  /// Calls `visit(channel, range, crew)` for each other member. Small messages get a warp each.
  template <class Visit>
  TUTTI_HD void each_message(const Level& level, const Range* ranges, const Visit& visit) const {
    const bool apart = climb_.chunking.undivided;
    TUTTI_NO_UNROLL
    for (int member = apart ? warp() : 0; member < level.members; member += apart ? Block::warps() : 1)
      if (member != level.index)
        visit(level.mesh.channel[member], ranges[member], apart ? Crew{0, 1} : Crew{warp(), Block::warps()});
  }

  /// Thread m of the block speaks to member m.
  TUTTI_HD bool deliver(int height, std::uint64_t round, const LaneNotes::Exchange& exchange) {
    const Level& level = ladder_.level[height];
    const Watch& watch = arguments_.context.watch;
    const int semaphore = lane_ * StagedMesh::kSemaphoreSpacing;
    const auto thread_each_other = [&](const auto& visit) {
      for (int member = Block::thread(); member < level.members; member += Block::threads())
        if (member != level.index) visit(member, level.mesh.channel[member]);
    };
    Block::sync();
    if (Block::thread() == 0) level.mesh.rounds[lane_] = notes_.rounds[height] = round;
    thread_each_other([&](int member, const Channel& channel) {
      const auto bytes = static_cast<std::uint64_t>(exchange.outgoing[member].size());
      notes_.tickets[height][member] =
          channel.post({level.mesh.slot(lane_, round), bytes, semaphore, round}, arguments_.queue, watch);
    });
    bool heard = true;
    thread_each_other([&](int, const Channel& channel) { heard &= channel.wait(semaphore, round, watch); });
    return Block::all(heard);
  }

  TUTTI_HD void reduce(int height, std::uint64_t slot, Range range) const {
    const Level& level = ladder_.level[height];
    const Reducer reducer(call_, ranks(), {.first = height == 0, .last = height == ladder_.top});
    const Seating seat{level.index, level.members};
    for (int at = warp() * kRowBytes; at < range.size(); at += Block::warps() * kRowBytes) {
      const auto rows_of = [&](int member) {
        const std::byte* start = member == seat.rank ? work_ + range.begin : level.mesh.channel[member].inbox + slot;
        return Rows<PlainRows>(aligned(start + at), in_units(range.size() - at));
      };
      const Step step{0, 1};
      Batch<kMaxPeers> batch;
      batch.load(seat, true, seat.all(), step, rows_of);
      batch.reduce(seat, step, reducer);
      batch.store_own(step, rows_of(seat.rank));
    }
  }

  // The workspace and the boxes hold whole units. Saying so leaves the code for untidy rows out of their copies.
  template <class Byte>
  TUTTI_HD static Byte* aligned(Byte* address) {
    return static_cast<Byte*>(__builtin_assume_aligned(address, kSliceUnit));
  }
  TUTTI_HD static int in_units(int bytes) { return bytes & -kSliceUnit; }
  TUTTI_HD static void copy(std::byte* to, const std::byte* from, int bytes, Crew crew) {
    copy_rows(aligned(to), aligned(from), in_units(bytes), crew.warp, crew.warps);
  }

  const LevelsArguments& arguments_;
  const Climb& climb_;
  const Call& call_;
  const Grid& grid_;
  int lane_;
  LaneNotes& notes_;
  const Ladder& ladder_;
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
        context.log.record(arguments.count, [&](int i) { return arguments.climbs[i].call.signature; });
    });
    BlockShared<LaneNotes> notes;
    begin_notes(*notes, *arguments.ladder);
    const int lane = grid.block - (arguments.has_spare_block ? 1 : 0);
    bool completed = true, has_climbed = false;
    for (int i = 0; completed && i < arguments.count; ++i) {
      const Climb& climb = arguments.climbs[i];
      if (lane < 0 || lane >= climb.call.lanes) continue;
      completed = Climber<Reducer>(arguments, climb, grid, lane, *notes).run();
      has_climbed = true;
    }
    if (completed && (has_climbed ? flush(*notes, arguments) : is_healthy(grid, arguments))) return;
    const Poison poison(context, grid.crew());
    for (int i = 0; i < arguments.count; ++i) poison.fill(arguments.climbs[i].call, context);
  }

 private:
  TUTTI_HD static void begin_notes(LaneNotes& notes, const Ladder& ladder) {
    copy_in_block(notes.ladder, ladder);
    for (int i = Block::thread(); i < Ladder::kMaxLevels * kMaxPeers; i += Block::threads())
      notes.tickets[i / kMaxPeers][i % kMaxPeers] = 0;
    Block::sync();
  }

  TUTTI_HD static bool is_healthy(const Grid& grid, const Arguments& arguments) {
    grid.await_predecessor();
    return Block::all(load_relaxed(arguments.context.broken) == 0);
  }

  /// A rank may exit as soon as its kernel ends, so what it has sent must be on its way by then.
  TUTTI_HD static bool flush(const LaneNotes& notes, const Arguments& arguments) {
    bool flushed = true;
    for (int i = Block::thread(); i < notes.ladder.levels * kMaxPeers; i += Block::threads()) {
      const int height = i / kMaxPeers, member = i % kMaxPeers;
      flushed &= arguments.queue.flush(notes.tickets[height][member], arguments.context.watch,
                                       notes.ladder.level[height].mesh.channel[member].peer);
    }
    return Block::all(flushed);
  }
};

}  // namespace tutti
