// Moves the rows of one Phase as packets, or between windows. The block's warps share them, a row of each member at a
// time.
#pragma once
#include "algos/levels/phase.hpp"

namespace tutti {

/// `kAligned` is the phase's.
template <class Format, bool kAligned, class Reducer>
class Exchange {
 public:
  TUTTI_HD Exchange(const Phase& phase, const HierarchyView& view, const Call& call, int warp)
      : phase_(phase), view_(view), call_(call), warp_(warp) {}

  /// Whether this warp has any rows. The same warp of every member gets the same answer.
  TUTTI_HD bool has_rows() const { return warp_ < phase_.strips * phase_.strip_rows<Format>(); }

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
  using Batch = tutti::Batch<kMaxPeers>;

  template <class Body>
  TUTTI_HD bool each_step(const Body& body) const {
    TUTTI_NO_UNROLL
    for (int step = warp_;; step += Block::warps()) {
      const StripStep at = phase_.step<Format>(step, Batch::kDepth, view_, call_);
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

  TUTTI_HD Rows<Format> target(int index, const StripStep& at) const {
    return phase_.target[index].rows<Format, kAligned>(at.target_offset);
  }
  TUTTI_HD Reducer reducer() const { return {call_, view_.ranks, phase_.stage(view_)}; }

  /// Parts lie as if this rank were the last member.
  TUTTI_HD void load(Batch& batch, const StripStep& at, bool own, Others others) const {
    batch.load({Phase::kOwn, kMaxPeers}, own, others, at.in_strip,
               [&](int index) { return phase_.source[index].template rows<Format, kAligned>(at.source_offset); });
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
