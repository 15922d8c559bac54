// Data moves in rows of 512 bytes. A GPU warp holds a row in its threads' registers, 16 bytes each, and a CPU thread
// holds all of it, so both backends cut a message at the same places. This file moves one thread's share.
#pragma once
#include <cstring>
#include <tutti/team.hpp>

namespace tutti {

inline constexpr int kRowBytes = 512;

/// One thread's share of a row.
struct alignas(16) Row {
  static constexpr int kBytes = kRowBytes / kWarpThreads;
  static constexpr int kWords = kBytes / 4;

  std::uint32_t word[kWords];
};

#ifndef __CUDA_ARCH__
/// Hides the length from the compiler, whose own copy of a row is slower than the C library's, and which
/// ThreadSanitizer does not see.
inline void copy_bytes(void* to, const void* from, std::size_t bytes) {
  asm("" : "+r"(bytes));
  std::memcpy(to, from, bytes);
}

template <bool kToWrite>
inline void prefetch_row(const std::byte* row) {
  constexpr int kCacheLine = 64;
  for (int at = 0; at < kRowBytes; at += kCacheLine) {
#ifdef __x86_64__
    if constexpr (kToWrite) {
      asm volatile("prefetchw %0" ::"m"(row[at]));  // The builtin would need a newer -march for this.
      continue;
    }
#endif
    __builtin_prefetch(row + at, kToWrite ? 1 : 0);
  }
}
#else
namespace detail {

TUTTI_HD unsigned misalignment(const void* address, unsigned unit) {
  return static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(address)) % unit;
}

/// A message is read and written once. Marking it as streaming leaves the L2 cache to the inboxes.
TUTTI_HD void load_vector(Row& row, const std::byte* from) {
  asm volatile("ld.global.cs.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(row.word[0]), "=r"(row.word[1]), "=r"(row.word[2]), "=r"(row.word[3])
               : "l"(from)
               : "memory");
}

TUTTI_HD void store_vector(std::byte* to, const Row& row) {
  asm volatile("st.global.cs.v4.u32 [%0], {%1,%2,%3,%4};" ::"l"(to), "r"(row.word[0]), "r"(row.word[1]),
               "r"(row.word[2]), "r"(row.word[3])
               : "memory");
}

/// Loads a share from any address, as the five aligned words that cover it. It goes in steps, so that many loads can
/// be begun before the first is waited for. Meanwhile the row holds the first four words.
///
/// `from` lies `offset` bytes into a word. Nothing past the `valid` bytes is read.
class WordLoad {
 public:
  /// Takes the whole words. Returns whether the message may end within another, which is left to mend().
  TUTTI_HD bool begin(Row& row, const std::byte* from, int offset, int valid) {
    const int end = valid + offset;
    const auto* const words = reinterpret_cast<const std::uint32_t*>(from - offset);
    TUTTI_UNROLL
    for (int i = 0; i <= Row::kWords; ++i) word(row, i) = end >= 4 * i + 4 ? __ldcs(words + i) : 0;
    return static_cast<unsigned>(end) < Row::kBytes + 4 && end % 4 != 0;
  }

  TUTTI_HD void mend(Row& row, const std::byte* from, int offset, int valid) {
    const int end = valid + offset;
    if (valid <= 0 || end >= Row::kBytes + 4 || end % 4 == 0) return;
    const auto* const words = reinterpret_cast<const std::uint32_t*>(from - offset);
    const auto* const rest = reinterpret_cast<const std::uint8_t*>(words + end / 4);
    std::uint32_t last = 0;
    TUTTI_UNROLL
    for (int i = 0; i < 3; ++i) last |= i < end % 4 ? std::uint32_t{__ldca(rest + i)} << 8 * i : 0;
    TUTTI_UNROLL
    for (int i = 0; i <= Row::kWords; ++i) word(row, i) = i == end / 4 ? last : word(row, i);
  }

  /// Both of those.
  TUTTI_HD void begin(Row& row, const std::byte* from, int valid) {
    const int offset = misalignment(from, 4);
    begin(row, from, offset, valid);
    mend(row, from, offset, valid);
  }

  TUTTI_HD void finish(Row& row, const std::byte* from) {
    TUTTI_UNROLL
    for (int i = 0; i < Row::kWords; ++i)
      row.word[i] = __funnelshift_r(word(row, i), word(row, i + 1), 8 * misalignment(from, 4));
  }

 private:
  TUTTI_HD std::uint32_t& word(Row& row, int i) { return i < Row::kWords ? row.word[i] : fifth_; }

  std::uint32_t fifth_;
};

TUTTI_HD void store_ragged(std::byte* to, int valid, Row row) {
  auto* const bytes = reinterpret_cast<std::uint8_t*>(to);
  TUTTI_UNROLL
  for (int i = 0; i < Row::kBytes; ++i)
    if (i < valid) __stwb(bytes + i, static_cast<std::uint8_t>(row.word[i / 4] >> i % 4 * 8));
}

}  // namespace detail
#endif

/// Loads this thread's share, of which only the first `valid` bytes exist. `kAligned` promises that on a GPU the share
/// is aligned, and whole or absent, which makes the load one instruction. What does not exist is left unspecified.
template <bool kAligned>
TUTTI_HD void load_row(Row& row, const std::byte* from, int valid) {
#ifdef __CUDA_ARCH__
  if (kAligned ? valid > 0 : valid >= Row::kBytes && detail::misalignment(from, Row::kBytes) == 0) {
    detail::load_vector(row, from);
  } else if (!kAligned && valid > 0) {
    detail::WordLoad load;
    load.begin(row, from, valid);
    load.finish(row, from);
  }
#else
  if (valid < Row::kBytes) row = {};
  if (valid > 0) copy_bytes(&row, from, lesser(valid, Row::kBytes));
#endif
}

/// Stores the first `valid` bytes of this thread's share.
template <bool kAligned>
TUTTI_HD void store_row(std::byte* to, int valid, const Row& row) {
#ifdef __CUDA_ARCH__
  if (kAligned ? valid > 0 : valid >= Row::kBytes && detail::misalignment(to, Row::kBytes) == 0) {
    detail::store_vector(to, row);
  } else if (!kAligned && valid > 0) {
    detail::store_ragged(to, valid, row);
  }
#else
  if (valid > 0) copy_bytes(to, &row, lesser(valid, Row::kBytes));
#endif
}

/// Asks for the 128 bytes round `address` to be brought into the GPU's L2 cache. A CPU sees the pattern by itself.
TUTTI_HD void prefetch_line([[maybe_unused]] const std::byte* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

}  // namespace tutti
