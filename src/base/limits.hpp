#pragma once
#include <cstddef>

namespace tutti {

/// The limit for any buffer. No memory is this large, the call log has room for it, and rounding it up cannot wrap.
inline constexpr std::size_t kMostBytes = std::size_t{1} << 48;

}  // namespace tutti
