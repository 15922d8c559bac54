// Tuning profiles: measured choices that take the place of the cost model's. docs/profiles.md defines the format.
#pragma once
#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "algos/list.hpp"

namespace tutti {

inline constexpr std::size_t kMaxProfileBytes = 1 << 20;

/// The hardware and the placing of a communicator's ranks. Its words are part of the format, so they never change.
struct Layout {
  std::string device;
  int ranks = 0;
  int hosts = 0;
  int gpus = 0;
  std::string link;
  std::string network;

  bool operator==(const Layout&) const = default;
};

std::string describe(const Layout& layout);

struct Rule {
  static constexpr std::int64_t kEndless = std::numeric_limits<std::int64_t>::max();

  Kind kind = Kind::AllReduce;
  bool in_windows = false;
  std::int64_t min_bytes = 0;  ///< Both ends are included. A call's bytes are its count times its element's size.
  std::int64_t max_bytes = kEndless;
  std::string algorithm;  ///< Empty leaves it to the model.
  int max_blocks = 0;     ///< Zero for no cap.

  bool operator==(const Rule&) const = default;
};

/// The rules for one layout. No two of them cover the same call.
struct Tuning {
  Layout layout;
  std::vector<Rule> rules;

  bool operator==(const Tuning&) const = default;
};

/// No two have the same layout.
using Profile = std::vector<Tuning>;

/// Anything malformed is an ncclInvalidArgument that gives `path`, the place and the cause. Algorithms' names are not
/// checked, since a release may lack one that another had.
Profile parse_profile(std::string_view contents, std::string_view path);
Profile read_profile(const std::string& path);

/// In the newest version of the format.
std::string to_json(const Profile& profile);

}  // namespace tutti
