#include "algos/tuner.hpp"

#include <algorithm>
#include <tutti/packet.hpp>

#include "algos/eager_wire.hpp"

namespace tutti {
namespace {

/// More blocks take longer to launch, and more warps on one multiprocessor take longer to run.
constexpr int kWarpsBeforeNextBlock = 4;

/// Packets for a buffer of this size are little enough work that two blocks can share a multiprocessor.
constexpr std::int64_t kLightBytes = 512 << 10;

int at_most(std::int64_t wanted, int limit) { return static_cast<int>(std::min<std::int64_t>(wanted, limit)); }

}  // namespace

Blocks spread_warps(int lanes, Blocks limit) {
  // Overlapping saves more than fuller blocks cost.
  if (lanes <= limit.overlapping * limit.warps) limit.count = std::min(limit.count, limit.overlapping);
  const int count = std::min(divide_up(lanes, std::min(kWarpsBeforeNextBlock, limit.warps)), limit.count);
  return {count, std::min(divide_up(lanes + 1, count), limit.warps), limit.overlapping};
}

Blocks spread_blocks(int lanes, Blocks limit) {
  const bool has_spare = limit.warps > 1 && lanes < limit.count;
  return {has_spare ? lanes + 1 : lanes, limit.warps, limit.overlapping};
}

Blocks eager_limit(Blocks limit) {
  const int warps = std::min(limit.warps, limit.count >= kMaxWarpsPerBlock ? kMaxWarpsPerBlock / 2 : kMaxWarpsPerBlock);
  return {std::min(limit.count, EagerMesh::kMostLanes / warps), warps, limit.overlapping};
}

Tuner::Tuner(const GroupShape& shape, std::string_view wish) : shape_(shape) {
  for (std::size_t i = 0; i < kAlgorithms.size(); ++i) wished_[i] = kAlgorithms[i].answers_to(wish);
}

bool Tuner::applies(const Algorithm& algorithm, const Question& question) const {
  if (!algorithm.performs(question.kind, shape_.ranks)) return false;
  if (algorithm.uses_packets()) return shape_.lines == (algorithm.protocol == Protocol::Line);
  return algorithm.protocol != Protocol::Direct || question.in_windows;
}

bool Tuner::is_eager(const Algorithm& algorithm, const Question& question) {
  return algorithm.protocol == Protocol::Line && !algorithm.two_shot && tutti::is_eager(question.kind, question.bytes);
}

/// Blocks that start early go wherever there is room. If that is beside another's, the two still share their
/// multiprocessor once the rest have emptied, which can cost more than the early start saved.
bool Tuner::hands_over(const Choice& choice, const Question& question) const {
  const int blocks_in_buffer = gathers(question.kind) || scatters(question.kind) ? shape_.ranks : 1;
  const bool is_light = choice.algorithm->uses_packets() && question.bytes <= kLightBytes / blocks_in_buffer;
  return !choice.eager && choice.is_brief() && choice.blocks.may_overlap() &&
         (choice.blocks.count <= shape_.uncrowded_blocks || is_light);
}

Choice Tuner::lay_out(const Algorithm& algorithm, const Question& question) const {
  const bool eager = is_eager(algorithm, question);
  const Blocks room = eager                      ? eager_limit(shape_.limit)
                      : algorithm.uses_packets() ? shape_.packet_limit()
                                                 : shape_.limit;
  const Blocks limit = room.capped(question.max_blocks);
  const bool sliced =
      algorithm.two_shot || (algorithm.protocol == Protocol::Direct && question.kind == Kind::AllReduce);
  const int payload = algorithm.protocol == Protocol::Line ? LinePackets::kPayloadBytes : kRowBytes;
  const int slices = sliced ? owners_of(question.kind, shape_.ranks) : 1;
  const std::int64_t rows = divide_up(question.bytes, payload * slices);
  const int depth = batch_depth(algorithm.protocol, shape_.ranks);

  Choice choice{.algorithm = &algorithm, .eager = eager};
  if (algorithm.uses_packets()) {
    const int max_lanes = limit.all_warps();
    choice.tile_rows = at_most(divide_up(rows, max_lanes), depth);
    choice.lanes = at_most(divide_up(rows, choice.tile_rows), max_lanes);
    choice.blocks = spread_warps(choice.lanes, limit);
  } else {
    const bool is_small = rows <= std::int64_t{limit.overlapping} * limit.warps * depth;
    choice.lanes = at_most(divide_up(rows, depth * kWarpsBeforeNextBlock),
                           is_small ? std::min(limit.count, limit.overlapping) : limit.count);
    const std::int64_t lane_rows = divide_up(rows, choice.lanes);
    choice.tile_rows = static_cast<int>(divide_up(lane_rows, divide_up(lane_rows, shape_.staged_slot_rows)));
    choice.blocks = {choice.lanes, at_most(divide_up(lane_rows, depth), limit.warps), limit.overlapping};
  }

  const bool in_one_go = algorithm.protocol == Protocol::Direct;
  const std::int64_t tiles = in_one_go ? 1 : divide_up(rows, std::int64_t{choice.tile_rows} * choice.lanes);
  choice.microseconds =
      predict({algorithm, question.kind, shape_.ranks, question.bytes, tiles, limit.count, choice.blocks.may_overlap()},
              shape_.link);
  choice.hands_over = hands_over(choice, question);
  return choice;
}

Choice Tuner::choose(const Question& question) const {
  Choice best;
  int best_standing = -1;
  for (std::size_t i = 0; i < kAlgorithms.size(); ++i) {
    const int standing = (wished_[i] ? 4 : 0) + (is_eager(kAlgorithms[i], question)                     ? 2
                                                 : !wished_[i] && question.preferred == &kAlgorithms[i] ? 1
                                                                                                        : 0);
    if (standing < best_standing || !applies(kAlgorithms[i], question)) continue;
    const Choice choice = lay_out(kAlgorithms[i], question);
    if (standing > best_standing || choice.microseconds < best.microseconds) best = choice;
    best_standing = standing;
  }
  return best;
}

}  // namespace tutti
