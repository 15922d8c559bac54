// Moves the rows of one Phase through a protocol. The block's warps share them.
#pragma once
#include "algos/levels/schedule.hpp"
#include "protocols/reducers.hpp"

namespace tutti {

/// `kAligned` is the phase's. Knowing it at compile time leaves the usual case its registers.
template <class Format, class Size, bool kAligned, class Reducer>
class Exchange {
 public:
  TUTTI_HD Exchange(const Phase& phase, const HierarchyView& view, const Call& call, int warp)
      : phase_(phase), view_(view), call_(call), warp_(warp) {}

  /// Whether this warp has any rows. The same warp of every member gets the same answer.
  TUTTI_HD bool has_rows() const { return warp_ < phase_.strips * divide_up(strip_rows(), Batch::kDepth); }

  template <class Protocol>
  TUTTI_HD void send(Protocol& protocol, Round round) const {
    each_step([&](Batch& batch, const StripStep& at) {
      const Others to = with_bytes_at(phase_.source, at);
      if (!phase_.same_for_all) {
        load(batch, at, false, to);
        return protocol.send(round, to, at.in_slot, batch, /*send_own=*/false);
      }
      load(batch, at, !to.empty(), {});
      return protocol.send(round, to, at.in_slot, batch, /*send_own=*/true);
    });
  }

  template <class Protocol>
  TUTTI_HD bool receive(Protocol& protocol, Round round) const {
    return each_step([&](Batch& batch, const StripStep& at) {
      const Others from = with_bytes_at(phase_.target, at);
      const bool keeps_own = has_bytes_at(phase_.target[Phase::kOwn], at);
      load(batch, at, keeps_own, {});
      if (!protocol.receive(round, from, at.in_slot, batch)) return false;
      if (!reduce(batch, at, keeps_own)) batch.store(from, at.in_strip, [&](int other) { return target(other, at); });
      if (keeps_own) batch.store_own(at.in_strip, target(Phase::kOwn, at));
      return true;
    });
  }

  /// Instead of both, for a direct phase: an owner pulls and reduces its slice, or pushes it to every member.
  TUTTI_HD void move_directly() const {
    each_step([&](Batch& batch, const StripStep& at) {
      if (!has_bytes_at(phase_.target[Phase::kOwn], at)) return true;
      load(batch, at, true, phase_.clique.all().when(phase_.reduces));
      if (!reduce(batch, at, true))
        batch.store_own(phase_.clique.all(), at.in_strip, [&](int other) { return target(other, at); });
      batch.store_own(at.in_strip, target(Phase::kOwn, at));
      return true;
    });
  }

 private:
  using Batch = tutti::Batch<Size::kWidth>;
  using Rows = tutti::Rows<Format>;

  /// A few rows of one strip.
  struct StripStep {
    Step in_strip;
    Step in_slot;
    std::int64_t source_offset;
    std::int64_t target_offset;
  };

  TUTTI_HD int strip_rows() const {
    return static_cast<int>(divide_up<unsigned>(phase_.strip_bytes, Format::kPayloadBytes));
  }

  template <class Body>
  TUTTI_HD bool each_step(const Body& body) const {
    TUTTI_NO_UNROLL
    for (int step = warp_;; step += Block::warps()) {
      const int rows = strip_rows();
      StripStep at{{step * Batch::kDepth}, {step * Batch::kDepth}};
      if (phase_.has_strips) {
        const int steps = divide_up(rows, Batch::kDepth), strip = step / steps;
        if (strip >= phase_.strips) return true;
        const std::int64_t in_caller = view_.rank_of(phase_.first_shard + strip) * call_.bytes();
        const int in_carry = strip * phase_.carry_pitch, row = (step - strip * steps) * Batch::kDepth;
        at = {{row},
              {strip * rows + row},
              phase_.is_upward ? in_caller : in_carry,
              phase_.is_upward ? in_carry : in_caller};
      }
      at.in_strip.rows = at.in_slot.rows = rows - at.in_strip.first;
      if (at.in_strip.rows <= 0) return true;
      Batch batch;
      batch.forget();
      if (!body(batch, at)) return false;
    }
  }

  TUTTI_HD static bool has_bytes_at(const Phase::Part& part, const StripStep& at) {
    return part.bytes > at.in_strip.first * Format::kPayloadBytes;
  }

  TUTTI_HD static Others with_bytes_at(const Phase::Part* parts, const StripStep& at) {
    return Others::where([&](int other) { return has_bytes_at(parts[other], at); });
  }

  TUTTI_HD static Rows rows_of(const Phase::Part& part, std::int64_t offset) {
    if constexpr (!kAligned) return {part.at + offset, part.bytes, kMaxSpan, /*stride=*/1};
    return aligned_rows<Format>(part.at + offset, part.bytes);
  }
  TUTTI_HD Rows target(int index, const StripStep& at) const { return rows_of(phase_.target[index], at.target_offset); }
  TUTTI_HD Reducer reducer() const {
    return {call_, view_.ranks, {.first = phase_.level == 0, .last = phase_.level == view_.top}};
  }

  /// Parts lie as if this rank were the last member.
  TUTTI_HD void load(Batch& batch, const StripStep& at, bool own, Others others) const {
    batch.load({Phase::kOwn, kMaxPeers}, own, others, at.in_strip,
               [&](int index) { return rows_of(phase_.source[index], at.source_offset); });
    if (phase_.level == 0 && phase_.is_upward) batch.prepare(own, others, at.in_strip, reducer());
  }

  /// Returns false if this is no phase that reduces.
  TUTTI_HD bool reduce([[maybe_unused]] Batch& batch, [[maybe_unused]] const StripStep& at,
                       [[maybe_unused]] bool has_own) const {
    if constexpr (Reducer::kReduces) {
      if (phase_.reduces && has_own) batch.reduce(phase_.clique, at.in_strip, reducer());
      return phase_.reduces;
    }
    return false;
  }

  const Phase& phase_;
  const HierarchyView& view_;
  const Call& call_;
  int warp_;
};

}  // namespace tutti
