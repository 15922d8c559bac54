// Takes pieces off the front of a setting's value.
#pragma once
#include <algorithm>
#include <string_view>

namespace tutti {

/// Returns whether `prefix` was there.
inline bool take_prefix(std::string_view& from, char prefix) {
  const bool found = from.starts_with(prefix);
  if (found) from.remove_prefix(1);
  return found;
}

/// Returns what comes before the first of `separators`, and leaves what comes after it.
inline std::string_view take_until(std::string_view& from, std::string_view separators) {
  const std::string_view taken = from.substr(0, from.find_first_of(separators));
  from.remove_prefix(std::min(from.size(), taken.size() + 1));
  return taken;
}

}  // namespace tutti
