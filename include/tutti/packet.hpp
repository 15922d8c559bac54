// Packets are rows that announce their own arrival, so they need no fence and no semaphore. Each carries a flag, which
// the receiver polls for. A slot's flag must differ from the one that it held before, and is never zero.
//
// Both formats are used alike, by whole warps, on 128-byte aligned slots:
//   Format::write(peers_slot, row, flag);
//   while (!try_read<Format>(row, own_slot, flag)) {}
#pragma once
#include <tutti/row.hpp>

namespace tutti {

#ifdef __CUDA_ARCH__
namespace detail {

TUTTI_HD void store_words(std::byte* to, std::uint64_t low, std::uint64_t high) {
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1,%2};" ::"l"(to), "l"(low), "l"(high) : "memory");
}

TUTTI_HD void load_words(const std::byte* from, std::uint64_t& low, std::uint64_t& high) {
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0,%1}, [%2];" : "=l"(low), "=l"(high) : "l"(from) : "memory");
}

}  // namespace detail
#endif

/// The LL format: every 8 bytes hold 4 of data and 4 of flag. It relies only on aligned 8-byte stores being whole, so
/// it is safe over any link. Flags repeat after 2^31, so a slot must be written more often than that.
struct NarrowPackets {
  static constexpr int kPayloadBytes = kRowBytes;
  static constexpr int kWireBytes = 2 * kRowBytes;
  static constexpr bool kFlagsWrap = true;

  TUTTI_HD static int share_offset() { return SimpleFormat::share_offset(); }
  TUTTI_HD static bool has_share() { return true; }

  TUTTI_HD static void write(std::byte* slot, const Row& row, std::uint64_t flag) {
    const std::uint64_t mark = std::uint64_t{narrow(flag)} << 32;
#ifdef __CUDA_ARCH__
    detail::store_words(slot + share_offset(), mark | row.word[0], mark | row.word[1]);
    detail::store_words(slot + kRowBytes + share_offset(), mark | row.word[2], mark | row.word[3]);
#else
    for (int i = 0; i < Row::kWords; ++i) store_relaxed(reinterpret_cast<std::uint64_t*>(slot) + i, mark | row.word[i]);
#endif
  }

  TUTTI_HD static bool fetch(Row& row, const std::byte* slot, std::uint64_t flag) {
    std::uint64_t packets[Row::kWords];
#ifdef __CUDA_ARCH__
    detail::load_words(slot + share_offset(), packets[0], packets[1]);
    detail::load_words(slot + kRowBytes + share_offset(), packets[2], packets[3]);
#else
    for (int i = 0; i < Row::kWords; ++i) packets[i] = load_relaxed(reinterpret_cast<const std::uint64_t*>(slot) + i);
#endif
    std::uint32_t difference = 0;
    TUTTI_UNROLL
    for (int i = 0; i < Row::kWords; ++i) {
      row.word[i] = static_cast<std::uint32_t>(packets[i]);
      difference |= static_cast<std::uint32_t>(packets[i] >> 32) ^ narrow(flag);
    }
    return difference == 0;
  }

  TUTTI_HD static std::uint32_t staleness(const Row& /*row*/, std::uint64_t /*flag*/) { return 0; }

  /// Whether a row has begun to arrive. One thread may ask by itself.
  TUTTI_HD static bool is_arriving(const std::byte* slot, std::uint64_t flag) {
    return load_relaxed(reinterpret_cast<const std::uint64_t*>(slot)) >> 32 == narrow(flag);
  }

 private:
  TUTTI_HD static std::uint32_t narrow(std::uint64_t flag) { return static_cast<std::uint32_t>(flag) | 1U << 31; }
};
using LLFormat = NarrowPackets;

/// The LL128 format: every 128-byte line holds 112 bytes of data and a 64-bit flag. On a GPU it relies on a line that a
/// warp stores arriving whole. That holds within one GPU and over NVLink, where NCCL relies on it too, but not over
/// PCIe. On a CPU the row has one flag, whose release store pairs with the acquire load in fetch.
struct LinePackets {
  static constexpr int kPayloadBytes = kRowBytes / 8 * 7;
  static constexpr int kWireBytes = kRowBytes;
  static constexpr bool kFlagsWrap = false;

  TUTTI_HD static int share_offset() { return (Warp::thread() - Warp::thread() / 8) * Row::kBytes; }
  TUTTI_HD static bool has_share() { return Warp::thread() % 8 != 7; }

  /// On a GPU the warp must be converged: call Warp::sync() after anything that branches by thread.
  TUTTI_HD static void write(std::byte* slot, const Row& row, std::uint64_t flag) {
#ifdef __CUDA_ARCH__
    const std::uint32_t first = has_share() ? row.word[0] : static_cast<std::uint32_t>(flag);
    const std::uint32_t second = has_share() ? row.word[1] : static_cast<std::uint32_t>(flag >> 32);
    asm volatile("st.relaxed.sys.global.v4.u32 [%0], {%1,%2,%3,%4};" ::"l"(slot + SimpleFormat::share_offset()),
                 "r"(first), "r"(second), "r"(row.word[2]), "r"(row.word[3])
                 : "memory");
#else
    copy_bytes(slot, &row, kPayloadBytes);
    store_release(reinterpret_cast<std::uint64_t*>(slot + kFlagOffset), flag);
#endif
  }

  TUTTI_HD static bool fetch(Row& row, const std::byte* slot, [[maybe_unused]] std::uint64_t flag) {
#ifdef __CUDA_ARCH__
    asm volatile("ld.relaxed.sys.global.v4.u32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(row.word[0]), "=r"(row.word[1]), "=r"(row.word[2]), "=r"(row.word[3])
                 : "l"(slot + SimpleFormat::share_offset())
                 : "memory");
#else
    if (load_acquire(reinterpret_cast<const std::uint64_t*>(slot + kFlagOffset)) != flag) return false;
    copy_bytes(&row, slot, kPayloadBytes);
#endif
    return true;
  }

  /// Zero in the threads without a share if the row carries `flag`.
  TUTTI_HD static std::uint32_t staleness([[maybe_unused]] const Row& row, [[maybe_unused]] std::uint64_t flag) {
#ifdef __CUDA_ARCH__
    return (row.word[0] ^ static_cast<std::uint32_t>(flag)) | (row.word[1] ^ static_cast<std::uint32_t>(flag >> 32));
#else
    return 0;
#endif
  }

  TUTTI_HD static bool is_arriving(const std::byte* slot, std::uint64_t flag) {
    return load_relaxed(reinterpret_cast<const std::uint64_t*>(slot + kFlagOffset)) == flag;
  }

 private:
  static constexpr int kFlagOffset = kWarpThreads == 1 ? kPayloadBytes : 7 * Row::kBytes;
};
using LL128Format = LinePackets;

/// For a word that tells a peer that this warp has finished reading its packets. On a GPU that needs no fence: the warp
/// has tested every packet, so its loads are complete, and the peer's next stores depend on the word that it loaded.
TUTTI_HD void store_ordered(std::uint64_t* to, std::uint64_t value) {
  kWarpThreads > 1 ? store_relaxed(to, value) : store_release(to, value);
}

TUTTI_HD std::uint64_t load_ordered(const std::uint64_t* from) {
  return kWarpThreads > 1 ? load_relaxed(from) : load_acquire(from);
}

/// One attempt by a whole warp to read rows that carry the same flag: fetch them all, inspect them all, then ask.
/// Fetching and inspecting are apart so that all the loads are in flight at once.
template <class Format>
class Poll {
 public:
  TUTTI_HD explicit Poll(std::uint64_t flag) : flag_(flag) { Warp::sync(); }

  TUTTI_HD void fetch(Row& row, const std::byte* slot) { fetched_ &= Format::fetch(row, slot, flag_); }
  TUTTI_HD void inspect(const Row& row) { stale_ |= Format::staleness(row, flag_); }
  TUTTI_HD void require(bool condition) { fetched_ &= condition; }
  TUTTI_HD bool is_complete() const { return Warp::all(fetched_ && (stale_ == 0 || Format::has_share())); }

 private:
  std::uint64_t flag_;
  bool fetched_ = true;
  std::uint32_t stale_ = 0;
};

template <class Format>
TUTTI_HD bool try_read(Row& row, const std::byte* slot, std::uint64_t flag) {
  Poll<Format> poll(flag);
  poll.fetch(row, slot);
  poll.inspect(row);
  return poll.is_complete();
}

}  // namespace tutti
