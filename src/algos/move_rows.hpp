// Copies that several warps share.
#pragma once
#include "backend/kernel.hpp"
#include "protocols/call.hpp"

namespace tutti {

TUTTI_HD WarpGroup whole_block() { return {Block::warp(), Block::warps()}; }

TUTTI_HD void copy_by_block(std::byte* to, const std::byte* from, std::int64_t bytes) {
  copy_rows(to, from, bytes, Block::warp(), Block::warps());
}

/// Runs `load(row, offset, bytes_left)` and then `store` with the same for every row of a stretch.
template <class Load, class Store>
TUTTI_HD void move_rows(std::int64_t bytes, WarpGroup group, const Load& load, const Store& store) {
  constexpr int kInFlight = 4;
  constexpr std::int64_t kStepBytes = std::int64_t{kInFlight} * kRowBytes;
  for (std::int64_t at = group.warp * kStepBytes; at < bytes; at += group.warps * kStepBytes) {
    const int left = clamp_span(bytes - at);
    Row rows[kInFlight]{};
    TUTTI_UNROLL
    for (int i = 0; i < kInFlight; ++i)
      if (i * kRowBytes < left) load(rows[i], at + std::int64_t{i} * kRowBytes, left - i * kRowBytes);
    TUTTI_UNROLL
    for (int i = 0; i < kInFlight; ++i)
      if (i * kRowBytes < left) store(rows[i], at + std::int64_t{i} * kRowBytes, left - i * kRowBytes);
  }
}

}  // namespace tutti
