// Picks the algorithm and the channels for a call. It looks only at what all ranks know, so they all pick the same.
#pragma once
#include <string>

#include "plan/cost.hpp"

namespace tutti {

/// The size of a launch.
struct Blocks {
  int count = 1;
  int warps = 1;        ///< In each.
  int overlapping = 0;  ///< A launch of more blocks than this keeps apart from those before and after it.

  bool may_overlap() const { return count <= overlapping; }
  int all_warps() const { return count * warps; }
  /// A cap of zero is none.
  Blocks capped(int cap) const { return {cap > 0 ? lesser(count, cap) : count, warps, overlapping}; }
};

/// A launch within `limit` that has a warp for each of `channels`, and a spare one to log the call if there is room.
Blocks spread_warps(int channels, Blocks limit);

/// A launch within `limit` that has a block for each of `channels`, and a spare one to log the call if there is room.
Blocks spread_blocks(int channels, Blocks limit);

/// The part of `limit` that has channels in an EagerMesh.
Blocks eager_limit(Blocks limit);

/// What a clique's ranks have agreed on.
struct CliqueShape {
  int ranks;
  Link link;
  Blocks limit;
  bool lines;  ///< Packets are in the line format.
  int packet_channels;
  int staged_slot_rows;
  int uncrowded_blocks = 0;  ///< See Topology.

  /// The part of `limit` that has channels in the PacketMesh.
  Blocks packet_limit() const {
    return {limit.count, lesser(limit.warps, packet_channels / limit.count), limit.overlapping};
  }
};

struct Choice {
  const Algorithm* algorithm = nullptr;
  bool eager = false;  ///< It goes over the EagerProtocol.
  int channels = 1;
  int tile_rows = 1;
  Blocks blocks;
  double microseconds = 0;
  bool triggers_early = false;  ///< It lets the next launch start early. See PdlTrigger.

  /// Saving a launch's latency would gain a longer call little.
  bool is_brief() const { return microseconds < 30; }
};

struct TuningQuery {
  Kind kind;
  std::int64_t bytes;  ///< Of one shard of the message.
  bool in_windows = false;
  int max_blocks = 0;                    ///< A tighter cap for this call, if not zero.
  const Algorithm* preferred = nullptr;  ///< By a profile or a pool. It wins over the model, but not over TUTTI_ALGO
  ///< or an eager algorithm.
};

class Tuner {
 public:
  /// `wish` is TUTTI_ALGO, which wins wherever it applies.
  Tuner(const CliqueShape& shape, std::string_view wish);

  Choice choose(const TuningQuery& query) const;

 private:
  bool applies(const Algorithm& algorithm, const TuningQuery& query) const;
  static bool is_eager(const Algorithm& algorithm, const TuningQuery& query);
  bool triggers_early(const Choice& choice, const TuningQuery& query) const;
  Choice lay_out(const Algorithm& algorithm, const TuningQuery& query) const;

  CliqueShape shape_;
  std::array<bool, kAlgorithms.size()> wished_{};
};

}  // namespace tutti
