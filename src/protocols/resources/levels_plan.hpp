// Sizes the levels algorithm's buffers, and cuts each call into chunks. All ranks get the same answers.
#pragma once
#include <vector>

#include "protocols/resources/hierarchy.hpp"

namespace tutti {

class LevelsPlan {
 public:
  LevelsPlan(const Hierarchy& hierarchy, int max_blocks);

  int channels() const { return channels_; }
  int chunk_bytes() const { return chunk_bytes_; }
  /// The largest message at `level`.
  int slot_bytes(int level) const { return levels_[level].slot_bytes; }
  /// What a rank keeps for one member of its clique: two slots for each channel.
  std::size_t box_bytes(int level) const { return std::size_t{2} * channels_ * slot_bytes(level); }
  /// Boxes lie by level, then by other member.
  std::size_t box_offset(int level, int other) const;
  std::size_t inbox_bytes() const;

  /// A large all-to-all, gather or scatter has nothing to gain from levels, and goes by sends and receives instead.
  bool carries(Kind kind, std::int64_t bytes) const;
  Chunking chunking(Kind kind, std::int64_t bytes) const;
  int channels_for(const Chunking& chunking, std::int64_t bytes) const;

  /// What one chunk of `bytes` costs an owner at every level.
  struct Traffic {
    int steps = 0;
    std::vector<std::int64_t> sent;  ///< Bytes, by level.
  };
  Traffic all_reduce_traffic(int bytes) const;

 private:
  struct LevelPlan {
    int owners;
    int widest;
    int slot_bytes = 0;
  };

  void size_slots();
  int share_at(int level, int bytes) const;
  bool swaps_at_top(int bytes) const;

  int ranks_;
  int channels_;
  int chunk_bytes_;
  std::vector<LevelPlan> levels_;
};

}  // namespace tutti
