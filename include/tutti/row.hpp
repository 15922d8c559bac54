// A message as a sequence of rows, and rows in their plainest wire format.
#pragma once
#include <tutti/realign.hpp>
#include <type_traits>

namespace tutti {

/// The Simple format: rows as they are, in 16-byte aligned memory of our own. A semaphore says when they have arrived.
struct PlainRows {
  static constexpr int kPayloadBytes = kRowBytes;
  static constexpr int kWireBytes = kRowBytes;

  /// Where this thread's share starts in a row's payload, and whether it has one.
  TUTTI_HD static int share_offset() { return Warp::thread() * Row::kBytes; }
  TUTTI_HD static bool has_share() { return true; }

  TUTTI_HD static void write(std::byte* slot, const Row& row) {
#ifdef __CUDA_ARCH__
    __stcg(reinterpret_cast<uint4*>(slot + share_offset()), {row.word[0], row.word[1], row.word[2], row.word[3]});
#else
    copy_bytes(slot, &row, sizeof row);
#endif
  }

  TUTTI_HD static void read(Row& row, const std::byte* slot) {
#ifdef __CUDA_ARCH__
    const uint4 words = __ldcg(reinterpret_cast<const uint4*>(slot + share_offset()));
    row = {{words.x, words.y, words.z, words.w}};
#else
    copy_bytes(&row, slot, sizeof row);
#endif
  }
};
using SimpleFormat = PlainRows;

/// A warp works on far fewer bytes than this at a time, so those that lie beyond need not be counted.
inline constexpr int kMaxSpan = 1 << 30;
inline constexpr int kHorizon = kMaxSpan;

TUTTI_HD int clamp_span(std::int64_t bytes) { return static_cast<int>(lesser<std::int64_t>(bytes, kMaxSpan)); }
TUTTI_HD int within_horizon(std::int64_t bytes) { return clamp_span(bytes); }

/// A stretch of a message as one thread sees it, cut into the rows of a wire format. It may lie at any address.
template <class Format>
class Rows {
 public:
  /// `bytes` is what is left of the message. The caller will look at no more than `reach` of them, and will move the
  /// stretch only by multiples of `stride`.
  TUTTI_HD Rows(const std::byte* start, std::int64_t bytes, int reach = kMaxSpan, std::int64_t stride = 0)
      : at_(const_cast<std::byte*>(start) + Format::share_offset()),
        valid_(clamp_span(bytes) - Format::share_offset()),
        aligned_(((reinterpret_cast<std::intptr_t>(start) | stride | lesser(clamp_span(bytes), reach)) & 15) == 0) {}

  /// The same stretch of another shard, `distance` away.
  TUTTI_HD Rows moved(std::int64_t distance) const { return {*this, distance, 0}; }
  /// What is left after `count` rows.
  TUTTI_HD Rows after(int count) const { return {*this, count * Format::kPayloadBytes, count * Format::kPayloadBytes}; }

  /// Whether every share in reach is aligned, and whole or absent.
  TUTTI_HD bool is_aligned() const { return aligned_; }
  TUTTI_HD bool is_tidy() const { return is_aligned(); }

  /// Calls `body(aligned)` with a constant for load() and store(). Deciding once for many rows keeps the usual case
  /// free of branches.
  template <class Body>
  TUTTI_HD void access(const Body& body) const {
    if (kWarpThreads == 1 || aligned_) return body(std::true_type{});
    body(std::false_type{});
  }

  /// Any thread may call these by itself.
  TUTTI_HD void load(Row& row) const { load_row<false>(row, at_, share_bytes()); }
  TUTTI_HD void store(const Row& row) const { store_row<false>(at_, share_bytes(), row); }

  /// The whole warp calls these.
  template <bool kAligned>
  TUTTI_HD void load(Row& row, std::bool_constant<kAligned> /*aligned*/) const {
    load_row<kAligned>(row, at_, share_bytes());
  }

  template <bool kAligned>
  TUTTI_HD void store(const Row& row, std::bool_constant<kAligned> /*aligned*/) const {
#ifdef __CUDA_ARCH__
    const int offset = Format::share_offset();
    if constexpr (!kAligned) return detail::store_realigned<Format>(at_ - offset, valid_ + offset, row);
#endif
    store_row<true>(at_, share_bytes(), row);
  }

  /// Loads many rows with few waits. `each(visit)` must call `visit(place, row, number)` for each, with a place as
  /// aligned as this one and a number below kCount that is a constant after unrolling. `kOneShard` promises that no
  /// place has been moved().
  template <int kCount, bool kOneShard = false, class Each>
  TUTTI_HD void load_together(const Each& each) const {
#ifdef __CUDA_ARCH__
    if (!aligned_) return kOneShard ? load_unaligned_shard<kCount>(each) : load_unaligned<kCount>(each);
#endif
    each([](const Rows& place, Row& row, int) { place.load(row, std::true_type{}); });
  }

  /// Consecutive rows.
  template <int kCount>
  TUTTI_HD void load(Row (&rows)[kCount]) const {
    load_together<kCount>([&](const auto& visit) {
      TUTTI_UNROLL
      for (int i = 0; i < kCount; ++i) visit(after(i), rows[i], i);
    });
  }

  template <int kCount>
  TUTTI_HD void store(const Row (&rows)[kCount]) const {
    access([&](auto aligned) {
      TUTTI_UNROLL
      for (int i = 0; i < kCount; ++i) after(i).store(rows[i], aligned);
    });
  }

 private:
  TUTTI_HD Rows(const Rows& other, std::int64_t distance, int consumed)
      : at_(other.at_ + distance), valid_(other.valid_ - consumed), aligned_(other.aligned_) {}

#ifdef __CUDA_ARCH__
  /// Goes in waves, since an unaligned row in flight takes more registers than an aligned one.
  template <int kCount, class Each>
  TUTTI_HD void load_unaligned(const Each& each) const {
    constexpr int kWave = 4;
    TUTTI_UNROLL
    for (int wave = 0; wave * kWave < kCount; ++wave) {
      detail::WordLoad loads[kWave];
      each([&](const Rows& place, Row& row, int i) {
        if (i / kWave == wave) loads[i % kWave].begin(row, place.at_, place.valid_);
      });
      each([&](const Rows& place, Row& row, int i) {
        if (i / kWave == wave) loads[i % kWave].finish(row, place.at_);
      });
    }
  }

  /// Rows that are all misaligned by the same amount leave enough registers for one wave, with one branch.
  template <int kCount, class Each>
  TUTTI_HD void load_unaligned_shard(const Each& each) const {
    const int offset = detail::misalignment(at_, 4);
    detail::WordLoad loads[kCount];
    bool cut = false;
    each([&](const Rows& place, Row& row, int i) { cut |= loads[i].begin(row, place.at_, offset, place.valid_); });
    const auto mend = [&](const Rows& place, Row& row, int i) {
      int valid = valid_;
      std::byte* at = at_;
      asm volatile("" : "+r"(valid), "+l"(at));  // Or every place would be kept in registers for this rare case.
      const int gone = valid_ - place.valid_;
      loads[i].mend(row, at + gone, offset, valid - gone);
    };
    if (cut) each(mend);
    each([&](const Rows& /*place*/, Row& row, int i) { loads[i].finish(row, at_); });
  }
#endif

  TUTTI_HD int share_bytes() const {
    if (!Format::has_share()) return 0;
    return Row::kBytes > Format::kPayloadBytes ? lesser(valid_, Format::kPayloadBytes) : valid_;
  }

  std::byte* at_;
  int valid_;
  bool aligned_;
};

/// Copies between any two addresses. `warps` warps call it together, and this one is number `warp`.
TUTTI_HD void copy_rows(std::byte* to, const std::byte* from, std::int64_t bytes, int warp, int warps) {
#ifdef __CUDA_ARCH__
  constexpr int kInFlight = 8;
  constexpr std::int64_t kStepBytes = kInFlight * kRowBytes;
  for (std::int64_t at = warp * kStepBytes; at < bytes; at += warps * kStepBytes) {
    Row rows[kInFlight];
    Rows<SimpleFormat>(from + at, bytes - at, kStepBytes).load(rows);
    Rows<SimpleFormat>(to + at, bytes - at, kStepBytes).store(rows);
  }
#else
  const std::int64_t share = divide_up(bytes, warps), start = warp * share;
  if (start < bytes) std::memmove(to + start, from + start, lesser(share, bytes - start));
#endif
}

}  // namespace tutti
