#pragma once
#include <cstddef>
#include <cstdint>

namespace tutti {

/// The bytes of a semaphore or a counter.
inline constexpr std::size_t kWord = sizeof(std::uint64_t);

/// The limit for any buffer. No memory is this large, the call log has room for it, and rounding it up cannot wrap.
inline constexpr std::size_t kMostBytes = std::size_t{1} << 48;

/// Safe for any values, also where their sum would wrap.
constexpr bool lies_within(std::size_t offset, std::size_t bytes, std::size_t size) {
  return offset <= size && bytes <= size - offset;
}

}  // namespace tutti
