// Storing a row at any address. Small stores are slow, so the warp passes bytes from thread to thread until it holds
// aligned vectors. The whole warp calls everything here.
#pragma once
#include <tutti/share.hpp>

#ifdef __CUDA_ARCH__
namespace tutti::detail {

TUTTI_HD Row row_of_thread(Row row, int thread) {
  TUTTI_UNROLL
  for (std::uint32_t& word : row.word) word = __shfl_sync(~0U, word, thread);
  return row;
}

/// The 16 bytes that start `offset` bytes into `low` and run on into `high`. Constant indices keep them in registers.
TUTTI_HD Row straddle(const Row& low, const Row& high, unsigned offset) {
  std::uint32_t words[2 * Row::kWords];
  TUTTI_UNROLL
  for (int i = 0; i < Row::kWords; ++i) {
    words[i] = low.word[i];
    words[Row::kWords + i] = high.word[i];
  }
  TUTTI_UNROLL
  for (int i = 0; i < Row::kWords + 2; ++i) words[i] = offset & 8 ? words[i + 2] : words[i];
  TUTTI_UNROLL
  for (int i = 0; i < Row::kWords + 1; ++i) words[i] = offset & 4 ? words[i + 1] : words[i];
  Row row;
  TUTTI_UNROLL
  for (int i = 0; i < Row::kWords; ++i) row.word[i] = __funnelshift_r(words[i], words[i + 1], 8 * offset);
  return row;
}

TUTTI_HD std::uint8_t byte_of(const Row& row, unsigned index) {
  const std::uint32_t low = __byte_perm(row.word[0], row.word[1], index % 8);
  return static_cast<std::uint8_t>(index & 8 ? __byte_perm(row.word[2], row.word[3], index % 8) : low);
}

/// `left` is what remains of the message from the row's `start`.
///
/// Each thread makes the aligned vector that starts within its share. The last share's runs on into the first share, so
/// it also serves as the vector that starts before the row.
template <class Format>
TUTTI_HD void store_realigned(std::byte* start, int left, const Row& row) {
  constexpr unsigned kShares = Format::kPayloadBytes / Row::kBytes;
  const auto holder = [](unsigned share) { return share + share * (kWarpThreads - kShares) / kShares; };
  const int bytes = lesser(left, Format::kPayloadBytes), head = -misalignment(start, Row::kBytes) % Row::kBytes;
  const Row vector = straddle(row, row_of_thread(row, holder(Format::share_offset() / Row::kBytes + 1)), head);
  const int at = Format::share_offset() + head;
  if (Format::has_share() && at + Row::kBytes <= bytes) store_vector(start + at, vector);

  // The row's ends go out as bytes: half of the warp takes the first vector, and half the one in which the row ends.
  const int end = Warp::thread() < Row::kBytes ? -1 : (bytes - head) >> 4;
  const int index = Warp::thread() % Row::kBytes, place = head + end * Row::kBytes + index;
  const std::uint8_t byte = byte_of(row_of_thread(vector, holder(end < 0 ? kShares - 1 : end)), index);
  if (place >= 0 && place < bytes) __stcs(reinterpret_cast<std::uint8_t*>(start + place), byte);
}

}  // namespace tutti::detail
#endif
