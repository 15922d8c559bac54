// The rows that a warp has in hand at once: a few of its own, and as many for each other member of its clique.
#pragma once
#include "protocols/call.hpp"

namespace tutti {

/// The rows of a slice that a warp holds at once: some from `first`, of the `rows` that are left.
struct Step {
  int first;
  int rows;
};

/// Always eight rows, so that as many loads are in flight in a small clique as in a large one. All indices are
/// compile-time constants after unrolling, which keeps the rows in registers.
template <int kMembers>
class Batch {
 public:
  static constexpr int kWidth = kMembers;
  static constexpr int kDepth = kMaxPeers / kWidth;

  /// A load may skip rows, so the compiler would otherwise keep all of the last step's in registers.
  TUTTI_HD void forget() {
    if constexpr (kWarpThreads > 1) *this = {};
  }

  /// Calls `visit(row, depth)` for each own row of `step`.
  template <class Visit>
  TUTTI_HD void each_own(Step step, const Visit& visit) {
    TUTTI_UNROLL
    for (int depth = 0; depth < kDepth; ++depth)
      if (depth == 0 || depth < step.rows) visit(own_[depth], depth);
  }

  /// Calls `visit(row, other, depth)` for each row of `step` that belongs to one of `others`.
  template <class Visit>
  TUTTI_HD void each(Others others, Step step, const Visit& visit) {
    each_own(step, [&](Row&, int depth) {
      TUTTI_UNROLL
      for (int other = 0; other < kWidth - 1; ++other)
        if (others.has(other)) visit(others_[depth][other], other, depth);
    });
  }

  /// Calls `visit(row, other, depth)` with what each of `others` should be sent: the own rows, or else its own.
  template <class Visit>
  TUTTI_HD void each_outgoing(Others others, Step step, bool send_own, const Visit& visit) {
    if (!send_own) return each(others, step, visit);
    each(others, step, [&](Row&, int other, int depth) { visit(own_[depth], other, depth); });
  }

  /// Loads the rows of `others`, and the own ones if `own`. `source(rank)` gives each member's, all equally aligned.
  /// For `kOneShard`, see Rows::load_together.
  template <bool kOneShard = false, class Source>
  TUTTI_HD void load(Clique clique, bool own, Others others, Step step, const Source& source) {
    source(clique.rank).template load_together<kMaxPeers, kOneShard>([&](const auto& visit) {
      if (own)
        each_own(step, [&](Row& row, int depth) { visit(source(clique.rank).after(step.first + depth), row, depth); });
      each(others, step, [&](Row& row, int other, int depth) {
        visit(source(clique.rank_of(other)).after(step.first + depth), row, (other + 1) * kDepth + depth);
      });
    });
  }

  template <class Format>
  TUTTI_HD void store_own(Step step, const Rows<Format>& target) {
    target.access([&](auto aligned) {
      each_own(step, [&](Row& row, int depth) { target.after(step.first + depth).store(row, aligned); });
    });
  }

  /// Stores the rows of each of `others` at `target(other)`.
  template <class Target>
  TUTTI_HD void store(Others others, Step step, const Target& target) {
    store_outgoing(others, step, /*send_own=*/false, target);
  }

  /// Stores the own rows there instead.
  template <class Target>
  TUTTI_HD void store_own(Others others, Step step, const Target& target) {
    store_outgoing(others, step, /*send_own=*/true, target);
  }

  template <class Target>
  TUTTI_HD void store_outgoing(Others others, Step step, bool send_own, const Target& target) {
    target(0).access([&](auto aligned) {
      each_outgoing(others, step, send_own, [&](Row& row, int other, int depth) {
        target(other).after(step.first + depth).store(row, aligned);
      });
    });
  }

  /// Turns freshly loaded rows into a reduction's input.
  template <class Reducer>
  TUTTI_HD void prepare(bool own, Others others, Step step, const Reducer& reducer) {
    if (!reducer.alters_input()) return;
    if (own) each_own(step, [&](Row& row, int) { reducer.prepare(row); });
    each(others, step, [&](Row& row, int, int) { reducer.prepare(row); });
  }

  /// Replaces the own rows with the reduction of all members', among which they come at `clique.rank`.
  template <class Reducer>
  TUTTI_HD void reduce(Clique clique, Step step, const Reducer& reducer) {
    reducer.specialised([&](const auto& special) {
      each_own(step, [&](Row& row, int depth) { special.reduce(row, others_[depth], clique); });
    });
  }

  /// Replaces the own rows with those of the one in `source`, if there is one.
  TUTTI_HD void adopt(Others source, Step step) {
    each(source, step, [&](Row& row, int, int depth) { own_[depth] = row; });
  }

 private:
  Row own_[kDepth];
  Row others_[kDepth][kWidth - 1];
};

/// Has a warp ask for up to 4 KiB of a later tile, so that its loads will find them in the cache.
TUTTI_HD void prefetch_tile(const std::byte* start, int bytes) {
  constexpr int kLine = 128;
  if (Warp::thread() * kLine < bytes) prefetch_line(start + Warp::thread() * kLine);
}

}  // namespace tutti
