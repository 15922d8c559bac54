// A barrier among one clique's streams that takes no block: each stream writes a word in every peer's host memory, and
// waits for its own.
#pragma once
#include <tutti/watch.hpp>
#include <vector>

#include "backend/launcher.hpp"
#include "protocols/call.hpp"

namespace tutti {

/// A call meets in rounds 1, 2, ... and then leaves. A graph repeats those numbers, so each call clears its words
/// again.
///
/// A word's low half is the peer's round. A stream cannot poll the abort flag, so the host ends its waits by setting
/// the high half. The stream then runs on, and its signals mean nothing: see stopped_word.
class StreamBarrier {
 public:
  /// In each rank's memory, by member. Its own place holds the round that it is in, for its watchdog.
  struct Words {
    std::uint64_t rounds[kMaxPeers];
    std::uint64_t exits[kMaxPeers];
  };

  StreamBarrier(std::vector<Words*> members, int rank) : members_(std::move(members)), rank_(rank) {}

  void meet(Launcher& launcher, std::uint32_t round) const;
  /// After at least one round. Each set of words is cleared while the peers are held up by the other.
  void leave(Launcher& launcher) const;

  /// Ends this rank's waits, now and for good. Safe from any thread, as is the next.
  void stop() const;
  /// Notes whom the stream is waiting for, as a kernel would.
  void report_waits(const AbortHandle& watch) const;

  /// Its high half is set before any wait of `member` ends early. Look before leave(), after which a member may stop
  /// with its call complete.
  const std::uint64_t* stopped_word(int member) const { return &members_[member]->rounds[member]; }

 private:
  using Set = std::uint64_t (Words::*)[kMaxPeers];

  std::vector<StreamWord> own(Set set, std::uint32_t value) const;
  std::vector<StreamWord> in_all(Set set, std::uint32_t value) const;

  std::vector<Words*> members_;
  int rank_;
};

}  // namespace tutti
