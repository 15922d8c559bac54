// Which parts of a range of offsets are taken.
#pragma once
#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>

namespace tutti {

class FirstFit {
 public:
  /// Every part starts at a multiple of `alignment`.
  explicit FirstFit(std::size_t bytes, std::size_t alignment = 1) : bytes_(bytes), alignment_(alignment) {}

  /// The lowest offset, from `least` on, at which `bytes` are free.
  std::optional<std::size_t> find(std::size_t bytes, std::size_t least = 0) const {
    std::optional<std::size_t> found;
    each_gap([&](std::size_t start, std::size_t end) {
      start = std::max(start, least);
      if (start <= end && end - start >= bytes) found = start;
      return !found;
    });
    return found;
  }

  void take(std::size_t offset, std::size_t bytes) { taken_[offset] = bytes; }
  void give_back(std::size_t offset) { taken_.erase(offset); }

  /// Calls `visit(start, end)` for each free part, in order, until it returns false.
  template <class Visit>
  void each_gap(const Visit& visit) const {
    std::size_t start = 0;
    for (const auto& [offset, bytes] : taken_) {
      if (!visit(start, offset)) return;
      start = std::min(bytes_, (offset + bytes + alignment_ - 1) / alignment_ * alignment_);
    }
    visit(start, bytes_);
  }

 private:
  std::size_t bytes_;
  std::size_t alignment_;
  std::map<std::size_t, std::size_t> taken_;  // Sizes, by offset.
};

}  // namespace tutti
