// The tree along which ranks gather, and spread faults.
#pragma once
#include <algorithm>
#include <optional>
#include <vector>

namespace tutti {

/// Rank 0 is the root. Each rank heads a run of consecutive ranks and shares the rest of it out among its children,
/// so visiting a rank and then its children lists the ranks in order.
struct TreePlace {
  static constexpr int kFanOut = 8;

  TreePlace(int rank, int size) {
    int head = 0;
    int end = size;
    while (head != rank) {
      const int share = share_of(head, end);
      parent = head;
      head += 1 + (rank - head - 1) / share * share;
      end = std::min(end, head + share);
    }
    for (int child = rank + 1; child < end; child += share_of(rank, end)) children.push_back(child);
  }

  std::vector<int> neighbours() const {
    std::vector<int> all = children;
    if (parent) all.push_back(*parent);
    return all;
  }

  std::optional<int> parent;
  std::vector<int> children;

 private:
  static int share_of(int head, int end) { return (end - head - 1 + kFanOut - 1) / kFanOut; }
};

}  // namespace tutti
