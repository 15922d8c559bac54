#pragma once
#include "transport/net/verbs/dialer.hpp"

namespace tutti {

/// Tries the best rails to a peer on a connection of its own, so that the link goes on working if they are still
/// silent.
class PathProbe {
 public:
  PathProbe(const NetContext& context, RailGroup& rails, int peer, const RailView& view)
      : found_{view},
        dialer_(context, rails,
                {peer,
                 {.secret = context.infos[peer].secret,
                  .rank = static_cast<std::uint32_t>(context.control.rank()),
                  .use = DataHello::Use::Probe},
                 [](const Breakage&) {}},
                found_) {
    dialer_.find(KeyRequest::kNoRegion);
  }

  /// The pairs that carried a message, once that is known.
  std::optional<RailPairs> poll() {
    dialer_.tick();
    if (dialer_.has_ended()) return RailPairs{};
    if (!dialer_.is_connected()) return std::nullopt;
    RailPairs working;
    bool is_known = true;
    for (VerbsDialer::Path& path : dialer_.paths()) {
      if (path.has_failed) continue;
      QueuePair& pair = *path.pair;
      if (pair.budget().posted() == 0 && pair.budget().has_room()) pair.send({});
      pair.post();
      is_known &= pair.budget().completed() != 0;
      working.add(path.rail, found_.in_use.partner_of(path.rail).value());
    }
    return is_known ? std::optional(working) : std::nullopt;
  }

  std::size_t primaries() const { return found_.primaries; }

 private:
  PathKnowledge found_;
  VerbsDialer dialer_;
};

}  // namespace tutti
