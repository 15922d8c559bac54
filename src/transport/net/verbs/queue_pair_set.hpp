#pragma once
#include <deque>

#include "base/error.hpp"
#include "transport/net/verbs/handshake.hpp"
#include "transport/net/verbs/queue_pair.hpp"

namespace tutti {

/// One end of a link: a queue pair on each rail.
class QueuePairSet {
 public:
  QueuePairSet(Rails& rails, int depth, int peer) {
    for (Rail& rail : rails) pairs_.emplace_back(rail, rail.completions(), depth, peer);
  }

  Endpoints endpoints() const {
    Endpoints mine;
    for (const QueuePair& pair : pairs_) mine.of_rail[mine.rails++] = pair.endpoint();
    return mine;
  }

  /// Gives up the rails that the peer lacks.
  void connect(const Endpoints& remote, const Settings& settings) {
    if (remote.rails == 0) fail(ncclRemoteError, "it offered no adapter");
    while (pairs_.size() > remote.rails) pairs_.pop_back();
    for (std::size_t rail = 0; rail < size(); ++rail) pairs_[rail].connect(remote.of_rail[rail], settings);
  }

  std::size_t size() const { return pairs_.size(); }
  QueuePair& operator[](std::size_t rail) { return pairs_[rail]; }

 private:
  std::deque<QueuePair> pairs_;
};

}  // namespace tutti
