#include "plan/tuner.hpp"

#include <algorithm>
#include <tutti/packet.hpp>

#include "protocols/eager.hpp"

namespace tutti {
namespace {

/// More blocks take longer to launch, and more warps on one multiprocessor take longer to run.
constexpr int kWarpsBeforeNextBlock = 4;

/// Packets for a buffer of this size are little enough work that two blocks can share a multiprocessor.
constexpr std::int64_t kLightBytes = 512 << 10;

int at_most(std::int64_t wanted, int limit) { return static_cast<int>(std::min<std::int64_t>(wanted, limit)); }

}  // namespace

Blocks spread_warps(int channels, Blocks limit) {
  // Overlapping saves more than fuller blocks cost.
  if (channels <= limit.overlapping * limit.warps) limit.count = std::min(limit.count, limit.overlapping);
  const int count = std::min(divide_up(channels, std::min(kWarpsBeforeNextBlock, limit.warps)), limit.count);
  return {count, std::min(divide_up(channels + 1, count), limit.warps), limit.overlapping};
}

Blocks spread_blocks(int channels, Blocks limit) {
  const bool has_spare = limit.warps > 1 && channels < limit.count;
  return {has_spare ? channels + 1 : channels, limit.warps, limit.overlapping};
}

Blocks eager_limit(Blocks limit) {
  const int warps = std::min(limit.warps, limit.count >= kMaxWarpsPerBlock ? kMaxWarpsPerBlock / 2 : kMaxWarpsPerBlock);
  return {std::min(limit.count, EagerMesh::kMostChannels / warps), warps, limit.overlapping};
}

Tuner::Tuner(const CliqueShape& shape, std::string_view wish) : shape_(shape) {
  for (std::size_t i = 0; i < kAlgorithms.size(); ++i) wished_[i] = kAlgorithms[i].answers_to(wish);
}

bool Tuner::applies(const Algorithm& algorithm, const TuningQuery& query) const {
  if (!algorithm.performs(query.kind, shape_.ranks)) return false;
  if (algorithm.uses_packets()) return shape_.lines == (algorithm.protocol == ProtocolKind::Line);
  return algorithm.protocol != ProtocolKind::Direct || query.in_windows;
}

bool Tuner::is_eager(const Algorithm& algorithm, const TuningQuery& query) {
  return algorithm.protocol == ProtocolKind::Line && !algorithm.two_shot && tutti::is_eager(query.kind, query.bytes);
}

/// Blocks that start early go wherever there is room. If that is beside another's, the two still share their
/// multiprocessor once the rest have emptied, which can cost more than the early start saved.
bool Tuner::triggers_early(const Choice& choice, const TuningQuery& query) const {
  const int shards_in_buffer = gathers(query.kind) || scatters(query.kind) ? shape_.ranks : 1;
  const bool is_light = choice.algorithm->uses_packets() && query.bytes <= kLightBytes / shards_in_buffer;
  return !choice.eager && choice.is_brief() && choice.blocks.may_overlap() &&
         (choice.blocks.count <= shape_.uncrowded_blocks || is_light);
}

Choice Tuner::lay_out(const Algorithm& algorithm, const TuningQuery& query) const {
  const bool eager = is_eager(algorithm, query);
  const Blocks room = eager                      ? eager_limit(shape_.limit)
                      : algorithm.uses_packets() ? shape_.packet_limit()
                                                 : shape_.limit;
  const Blocks limit = room.capped(query.max_blocks);
  const bool sliced =
      algorithm.two_shot || (algorithm.protocol == ProtocolKind::Direct && query.kind == Kind::AllReduce);
  const int payload = algorithm.protocol == ProtocolKind::Line ? LinePackets::kPayloadBytes : kRowBytes;
  const int slices = sliced ? owners_of(query.kind, shape_.ranks) : 1;
  const std::int64_t rows = divide_up(query.bytes, payload * slices);
  const int depth = batch_depth(algorithm.protocol, shape_.ranks);

  Choice choice{.algorithm = &algorithm, .eager = eager};
  if (algorithm.uses_packets()) {
    const int max_channels = limit.all_warps();
    choice.tile_rows = at_most(divide_up(rows, max_channels), depth);
    choice.channels = at_most(divide_up(rows, choice.tile_rows), max_channels);
    choice.blocks = spread_warps(choice.channels, limit);
  } else {
    const bool is_small = rows <= std::int64_t{limit.overlapping} * limit.warps * depth;
    choice.channels = at_most(divide_up(rows, depth * kWarpsBeforeNextBlock),
                              is_small ? std::min(limit.count, limit.overlapping) : limit.count);
    const std::int64_t channel_rows = divide_up(rows, choice.channels);
    choice.tile_rows = static_cast<int>(divide_up(channel_rows, divide_up(channel_rows, shape_.staged_slot_rows)));
    choice.blocks = {choice.channels, at_most(divide_up(channel_rows, depth), limit.warps), limit.overlapping};
  }

  const bool in_one_go = algorithm.protocol == ProtocolKind::Direct;
  const std::int64_t tiles = in_one_go ? 1 : divide_up(rows, std::int64_t{choice.tile_rows} * choice.channels);
  choice.microseconds = predict(
      {algorithm, query.kind, shape_.ranks, query.bytes, tiles, limit.count, choice.blocks.may_overlap()}, shape_.link);
  choice.triggers_early = triggers_early(choice, query);
  return choice;
}

Choice Tuner::choose(const TuningQuery& query) const {
  Choice best;
  int best_standing = -1;
  for (std::size_t i = 0; i < kAlgorithms.size(); ++i) {
    const int standing = (wished_[i] ? 4 : 0) + (is_eager(kAlgorithms[i], query)                     ? 2
                                                 : !wished_[i] && query.preferred == &kAlgorithms[i] ? 1
                                                                                                     : 0);
    if (standing < best_standing || !applies(kAlgorithms[i], query)) continue;
    const Choice choice = lay_out(kAlgorithms[i], query);
    if (standing > best_standing || choice.microseconds < best.microseconds) best = choice;
    best_standing = standing;
  }
  return best;
}

}  // namespace tutti
