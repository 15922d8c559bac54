// Messages between ranks are plain structs sent as their bytes. All ranks run the same protocol version.
#pragma once
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/error.hpp"

namespace tutti {

using Bytes = std::string;

/// A field of a packed word.
constexpr std::uint64_t bits(std::uint64_t word, int lowest, int count) {
  return word >> lowest & ((std::uint64_t{1} << count) - 1);
}

template <class Plain>
Bytes to_bytes(const Plain& value) {
  static_assert(std::is_trivially_copyable_v<Plain>);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class Plain>
Plain from_bytes(std::string_view bytes) {
  static_assert(std::is_trivially_copyable_v<Plain>);
  if (bytes.size() != sizeof(Plain))
    fail(ncclRemoteError, "a peer sent {} bytes where {} were expected", bytes.size(), sizeof(Plain));
  Plain value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

}  // namespace tutti
