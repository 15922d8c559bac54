// One tile's exchange within one clique, as one member sees it. schedule.hpp works it out.
#pragma once
#include "protocols/hierarchy_view.hpp"
#include "protocols/reducers.hpp"

namespace tutti {

/// A few rows of one strip of a Phase.
struct StripStep {
  Step in_strip;
  Step in_slot;
  std::int64_t source_offset;
  std::int64_t target_offset;
};

struct Phase {
  /// Where a message lies. If it has several strips, one for each shard, this is the first.
  struct alignas(16) Part {
    std::byte* at;
    int bytes;

    /// Knowing the phase's `is_aligned` at compile time leaves the usual case its registers.
    template <class Format, bool kAligned>
    TUTTI_HD Rows<Format> rows(std::int64_t offset) const {
      if constexpr (!kAligned) return {at + offset, bytes, kMaxSpan, /*stride=*/1};
      return aligned_rows<Format>(at + offset, bytes);
    }

    /// How many plain rows it has from that one on.
    TUTTI_HD int rows_from(int row) const { return static_cast<int>(divide_up<unsigned>(bytes, kRowBytes)) - row; }
  };

  /// Parts lie by other member, and then comes this rank's own.
  static constexpr int kOwn = kMaxPeers - 1;

  Part source[kMaxPeers];                 ///< What each is sent. The own one is what this rank keeps.
  Part target[kMaxPeers];                 ///< Where what each sends goes. A reduction goes to the own one.
  const std::byte* inbox[kMaxPeers - 1];  ///< Where that arrives, if it is staged. Set by whoever knows the round.
  Clique clique;

  bool is_taken;  ///< The whole clique agrees on this, and on `strips` and `strip_bytes`.
  bool is_upward;
  bool reduces;
  bool same_for_all;  ///< Every member is sent the own source, or nothing.
  bool is_direct;     ///< The parts lie in the members' windows: sources on the way up, and targets on the way down.
  bool is_aligned;    ///< Every part starts and ends at a multiple of kSliceUnit.
  bool has_strips;    ///< The caller's side of each part is in shards `first_shard` and on.
  int level;
  int strips;
  int strip_bytes;  ///< At most.
  int first_shard;
  int carry_pitch;  ///< Between strips in the carry buffer.

  /// Above the first level, each part is one aligned stretch of a carry buffer, of up to `bytes`.
  TUTTI_HD void outline_in_carry(int bytes) {
    strips = 1;
    strip_bytes = bytes;
    is_aligned = true;
    is_direct = has_strips = false;
  }

  TUTTI_HD Stage stage(const HierarchyView& view) const { return {.first = level == 0, .last = level == view.top}; }

  template <class Format>
  TUTTI_HD int strip_rows() const {
    return static_cast<int>(divide_up<unsigned>(strip_bytes, Format::kPayloadBytes));
  }

  /// The strips are cut into steps of `depth` rows. One past the last has no rows.
  template <class Format>
  TUTTI_HD StripStep step(int number, int depth, const HierarchyView& view, const Call& call) const {
    const int rows = strip_rows<Format>();
    StripStep at{{number * depth}, {number * depth}};
    if (has_strips) {
      const int steps = divide_up(rows, depth), strip = number / steps;
      if (strip >= strips) return {};
      const std::int64_t in_caller = view.rank_of(first_shard + strip) * call.bytes();
      const int in_carry = strip * carry_pitch, row = (number - strip * steps) * depth;
      at = {{row}, {strip * rows + row}, is_upward ? in_caller : in_carry, is_upward ? in_carry : in_caller};
    }
    at.in_strip.rows = at.in_slot.rows = rows - at.in_strip.first;
    return at;
  }

  /// Leaves only a piece of each strip of the parts at `index`. Like Schedule::describe, it does the rest with index 0.
  TUTTI_HD void narrow(int index, int offset, int bytes) {
    const auto piece_of = [&](Part part) {
      return Part{part.at + (offset < part.bytes ? offset : 0),
                  Range{0, part.bytes}.within({offset, offset + bytes}).size()};
    };
    source[index] = piece_of(source[index]);
    target[index] = piece_of(target[index]);
    if (index == 0) strip_bytes = lesser(strip_bytes, bytes);
  }
};

}  // namespace tutti
