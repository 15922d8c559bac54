// Moves the rows of one Phase through staged boxes. A block's speed is the loads that it has in flight, so each warp
// takes eight rows at a time, and of a single member unless it must reduce them.
#pragma once
#include "algos/levels/phase.hpp"

namespace tutti {

/// The whole block calls these. They neither wait nor sync, and each is out of line so that it has all the registers.
template <class Reducer>
class StagedExchange {
 public:
  /// `phase` lies in the block's shared memory.
  TUTTI_HD StagedExchange(const Phase& phase, const HierarchyView& view, const Call& call)
      : phase_(phase), view_(view), call_(call) {}

  /// Into each other member's outbox, at offset `slot`.
  TUTTI_HD void send(std::uint32_t slot) const {
    phase_.is_aligned ? scatter<true>(*this, slot) : scatter<false>(*this, slot);
  }

  /// From the phase's inboxes.
  TUTTI_HD void receive() const {
    if constexpr (Reducer::kReduces) {
      if (phase_.reduces && !phase_.is_aligned) return reduce<kMaxPeers, false>(*this);
      if (phase_.reduces && others() < 2) return reduce<2, true>(*this);
      if (phase_.reduces) return others() < 4 ? reduce<4, true>(*this) : reduce<kMaxPeers, true>(*this);
    }
    phase_.is_aligned ? gather<true>(*this) : gather<false>(*this);
  }

 private:
  static constexpr int kRows = kMaxPeers;

  TUTTI_HD int others() const { return phase_.clique.ranks - 1; }
  TUTTI_HD Reducer reducer() const { return {call_, view_.ranks, phase_.stage(view_)}; }
  TUTTI_HD bool alters_input() const { return phase_.level == 0 && phase_.is_upward && reducer().alters_input(); }

  /// What `other` has sent of a strip of `bytes`, from a step on.
  TUTTI_HD Rows<PlainRows> arrived(int other, StripStep at, int bytes) const {
    return aligned_rows<PlainRows>(phase_.inbox[other] + at.in_slot.first * kRowBytes,
                                   bytes - at.in_strip.first * kRowBytes);
  }

  /// Deals the warps `rows` at a time, of each strip of each of `parts`. Neighbouring warps take different parts.
  template <class Body>
  TUTTI_HD void each_step(unsigned parts, int rows, const Body& body) const {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isShared(&phase_));
#endif
    TUTTI_NO_UNROLL
    for (unsigned number = Block::warp(); parts > 0; number += Block::warps()) {
      const StripStep at = phase_.step<PlainRows>(static_cast<int>(number / parts), rows, view_, call_);
      if (at.in_strip.rows <= 0) return;
      body(static_cast<int>(number % parts), at);
    }
  }

  template <bool kAligned>
  static TUTTI_HD_COLD void scatter(StagedExchange self, std::uint32_t slot) {
    const Phase& phase = self.phase_;
    self.each_step(phase.same_for_all ? 1 : self.others(), kRows, [&](int part, StripStep at) {
      const Phase::Part& source = phase.source[phase.same_for_all ? Phase::kOwn : part];
      const int count = source.rows_from(at.in_strip.first);
      if (count <= 0) return;
      Row rows[kRows]{};
      source.rows<PlainRows, kAligned>(at.source_offset).after(at.in_strip.first).load(rows);
      if (self.alters_input()) {
        TUTTI_UNROLL
        for (int i = 0; i < kRows; ++i)
          if (i < count) self.reducer().prepare(rows[i]);
      }
      if (phase.same_for_all && !phase.is_upward && phase.target[Phase::kOwn].bytes > 0)
        phase.target[Phase::kOwn].rows<PlainRows, kAligned>(at.target_offset).after(at.in_strip.first).store(rows);
      TUTTI_NO_UNROLL
      for (int other = part; other < (phase.same_for_all ? self.others() : part + 1); ++other) {
        if (phase.source[other].bytes == 0) continue;
        std::byte* const outbox =
            self.view_.level[phase.level].staged.connector[other].outbox + (slot + at.in_slot.first * kRowBytes);
        aligned_rows<PlainRows>(outbox, count * kRowBytes).store(rows);
      }
    });
  }

  /// This rank's own part comes last, unless it was stored while it was in hand to be sent.
  template <bool kAligned>
  static TUTTI_HD_COLD void gather(StagedExchange self) {
    const Phase& phase = self.phase_;
    self.each_step(self.others() + (phase.same_for_all ? 0 : 1), kRows, [&](int part, StripStep at) {
      const bool is_own = part == self.others();
      const Phase::Part& target = phase.target[is_own ? Phase::kOwn : part];
      if (target.rows_from(at.in_strip.first) <= 0) return;
      const Rows<PlainRows> source =
          is_own ? phase.source[Phase::kOwn].rows<PlainRows, kAligned>(at.source_offset).after(at.in_strip.first)
                 : self.arrived(part, at, round_up(target.bytes, kSliceUnit));
      Row rows[kRows]{};
      source.load(rows);
      target.rows<PlainRows, kAligned>(at.target_offset).after(at.in_strip.first).store(rows);
    });
  }

  template <int kWidth, bool kAligned>
  static TUTTI_HD_COLD void reduce(StagedExchange self) {
    const Phase& phase = self.phase_;
    self.each_step(1, Batch<kWidth>::kDepth, [&](int /*part*/, StripStep at) {
      const Step step{at.in_strip.first, phase.target[Phase::kOwn].rows_from(at.in_strip.first)};
      if (step.rows <= 0) return;
      const int bytes = round_up(phase.target[Phase::kOwn].bytes, kSliceUnit);
      Batch<kWidth> batch;
      batch.forget();
      batch.load(phase.clique, /*own=*/true, {}, step,
                 [&](int) { return phase.source[Phase::kOwn].rows<PlainRows, kAligned>(at.source_offset); });
      if (self.alters_input()) batch.prepare(/*own=*/true, {}, step, self.reducer());
      batch.each(phase.clique.all(), step, [&](Row& row, int other, int depth) {
        self.arrived(other, at, bytes).after(depth).load(row, std::true_type{});
      });
      batch.reduce(phase.clique, step, self.reducer());
      batch.store_own(step, phase.target[Phase::kOwn].rows<PlainRows, kAligned>(at.target_offset));
    });
  }

  const Phase& phase_;
  const HierarchyView& view_;
  const Call& call_;
};

}  // namespace tutti
