// Carries small broadcasts where there are no line packets. Each root has a ring of rows for each channel, which is a
// block. It writes them once for each hub (see hub.hpp), and waits only if a reader is a whole ring behind.
#pragma once
#include "protocols/hub.hpp"

namespace tutti {

struct BroadcastMesh {
  static constexpr int kChannels = 4;
  static constexpr int kRingBytes = 2 * kEagerBytes / kChannels;
  static constexpr int kBoxBytes = kChannels * kRingBytes;
  static constexpr int kSemaphores = kChannels * StagedMesh::kSemaphoreSpacing;

  /// Of one ring, as this rank sees it. Positions count bytes from the communicator's start, in whole rows.
  struct Cursor {
    std::uint64_t position;
    std::uint64_t known[kMaxPeers - 1];  ///< Each other's semaphore as it was last read, which saves crossing PCIe.
  };

  HubMesh peers;    ///< Boxes are [channel][kRingBytes].
  Cursor* cursors;  ///< [root][channel]
};

/// One block's end of one ring, for one message of at most half the ring.
class BroadcastRing {
 public:
  TUTTI_HD BroadcastRing(const Context& context, const BroadcastMesh& mesh, int root, int channel, int bytes)
      : context_(context),
        peers_(mesh.peers),
        cursor_(mesh.cursors[root * BroadcastMesh::kChannels + channel]),
        channel_(channel),
        root_(root),
        start_(cursor_.position),
        end_(start_ + round_up(bytes, kRowBytes)) {}

  /// Waits until the root has room, or a reader has the message. Refuses after a fault, without touching the peers'
  /// memory, since a graph may be replayed after that is gone.
  TUTTI_HD bool await() const {
    const std::uint64_t wanted = is_root() ? greater<std::uint64_t>(end_, kRingBytes) - kRingBytes : end_;
    const int semaphore = semaphore_for(is_root() ? kConsumed : kDelivered);
    bool going = context_.is_healthy();
    each_partner([&](int other) {
      const Connector& connector = peers_.connector[other];
      std::uint64_t& known = cursor_.known[other];
      for (SpinWait spin; going && known < wanted;) {
        known = load_acquire(connector.semaphores + semaphore);
        going = known >= wanted || spin.keep_waiting(context_.watch, connector.peer);
      }
    });
    return Block::all(going);
  }

  /// `at` counts from the start of the message.
  TUTTI_HD void write(std::int64_t at, const Row& row) const {
    for (int other = 0; other < peers_.clique.ranks - 1; ++other)
      if (peers_.hubs.has(other)) PlainRows::write(peers_.connector[other].outbox + offset(at), row);
  }

  TUTTI_HD void read(std::int64_t at, Row& row) const {
    PlainRows::read(row, peers_.shared_inbox[peers_.clique.other_of(root_)] + offset(at));
  }

  /// Announces the message, or returns its room. The sync orders the whole block's accesses before the release.
  TUTTI_HD void publish() const {
    Block::sync();
    if (Block::thread() == 0) cursor_.position = end_;
    const int semaphore = semaphore_for(is_root() ? kDelivered : kConsumed);
    each_partner([&](int other) { peers_.connector[other].signal(semaphore, end_); });
  }

  TUTTI_HD bool is_root() const { return peers_.clique.rank == root_; }

 private:
  static constexpr int kRingBytes = BroadcastMesh::kRingBytes;
  enum Count { kDelivered, kConsumed };

  /// The root speaks to every other member, and they only to it. Thread i speaks to other member i.
  template <class Visit>
  TUTTI_HD void each_partner(const Visit& visit) const {
    const Others partners = is_root() ? peers_.clique.all() : peers_.clique.only(root_);
    if (Block::thread() < kWarpThreads) partners.thread_each(visit);
  }

  TUTTI_HD int semaphore_for(Count count) const { return channel_ * StagedMesh::kSemaphoreSpacing + count; }
  TUTTI_HD int offset(std::int64_t at) const {
    return channel_ * kRingBytes + static_cast<int>((start_ + at) % kRingBytes);
  }

  const Context& context_;
  const HubMesh& peers_;
  BroadcastMesh::Cursor& cursor_;
  int channel_;
  int root_;
  std::uint64_t start_;
  std::uint64_t end_;
};

}  // namespace tutti
