// The multitree protocol carries whole tiles over the network, with no copy: an owner is sent its members' carry
// buffers as they lie, and puts the result straight back into them. algos/levels/multitree.hpp has the order of the
// hops.
#pragma once
#include "protocols/hierarchy_view.hpp"

namespace tutti {

/// One channel's part in one clique above the host.
///
/// The channels' tiles are laid end to end, and that is cut among the owners. So each channel has few owners, often
/// one, and its messages stay large. With 4 channels and 2 owners at each of 2 levels:
///
///   channel    |  0  |  1  |  2  |  3  |
///   level 1    |  owner 0  |  owner 1  |
///   level 2    |  0  |  1  |  0  |  1  |
class Branch {
 public:
  /// `bytes` are what this rank carries of the tile, a multiple of kSliceUnit.
  TUTTI_HD Branch(const HierarchyView& view, int level, int channel, int bytes)
      : view_(view),
        level_(view.level[level]),
        channel_(channel),
        bytes_(bytes),
        share_{0, view.trees.channels * view.trees.tile_bytes} {
    TUTTI_NO_UNROLL
    for (int below = 1; below < level; ++below)
      share_ = share_.cut(view.level[below].clique().rank, view.level[below].tree_slice_bytes);
  }

  TUTTI_HD Clique clique() const { return level_.clique(); }
  /// The same for every tile of a channel, whatever its size.
  TUTTI_HD bool has_owner(int member) const { return owned_by(member).size() > 0; }

  /// What `member` owns of the carry buffer.
  TUTTI_HD Range slice(int member) const {
    const Range owned = owned_by(member);
    return owned.size() > 0 ? Range{scaled(owned.begin), scaled(owned.end)} : Range{};
  }

  /// Where `owner` gets byte `at` of the carry buffer in which `sender` has the channel's tile `number`.
  TUTTI_HD int inbox_offset(int owner, int sender, std::uint64_t number, int at) const {
    const int pitch = MultiTreeMesh::lag(view_.top) * level_.tree_slice_bytes;
    const int inbox = level_.tree_inboxes + Clique{owner, clique().ranks}.other_of(sender) * pitch;
    const int buffer = static_cast<int>(number % MultiTreeMesh::lag(view_.top)) * level_.tree_slice_bytes;
    return inbox + buffer + owned_by(owner).begin - whole_slice(owner).begin + at - slice(owner).begin;
  }

 private:
  TUTTI_HD int tile_bytes() const { return view_.trees.tile_bytes; }
  TUTTI_HD Range whole_slice(int member) const { return share_.cut(member, level_.tree_slice_bytes); }
  TUTTI_HD Range owned_by(int member) const {
    return whole_slice(member).within({channel_ * tile_bytes(), (channel_ + 1) * tile_bytes()});
  }
  /// A smaller tile is cut in the same proportions, so no slice of it is longer than the largest tile's.
  TUTTI_HD int scaled(int at) const {
    return (at - channel_ * tile_bytes()) / kSliceUnit * (bytes_ / kSliceUnit) / (tile_bytes() / kSliceUnit) *
           kSliceUnit;
  }

  const HierarchyView& view_;
  const Level& level_;
  int channel_;
  int bytes_;
  Range share_;  // What the clique has of all the channels' tiles.
};

/// One channel's links at one level, in one direction.
///
/// In every tile each member signals each owner once, and each owner each member, even with no data. Each signal is
/// also the credit for an earlier tile's buffer. See MultiTreeMesh.
class BranchLinks {
 public:
  enum Direction { kUp = 1, kDown = 2 };  ///< Their semaphores lie after the staged protocol's.

  /// Between two offsets of the ranks' MultiTreeMesh::memory.
  struct Put {
    int source;
    int target;
    int bytes;
  };

  TUTTI_HD BranchLinks(const HierarchyView& view, int level, int channel, Direction direction)
      : view_(view), mesh_(view.level[level].staged), semaphore_(channel * StagedMesh::kSemaphoreSpacing + direction) {}

  /// One thread sends its part of the channel's tile `number`, after the block has synced.
  TUTTI_HD ProxyQueue::Ticket post(int other, std::uint64_t number, Put put, const ProxyQueue& proxy,
                                   const AbortHandle& watch) const {
    Connector connector = mesh_.connector[other];
    connector.outbox_offset = view_.trees.offset + put.source;
    connector.inbox_offset = view_.trees.offset + put.target;
    return connector.post({0, static_cast<std::uint64_t>(put.bytes), semaphore_, number + 1}, proxy, watch);
  }

  TUTTI_HD bool wait(int other, std::uint64_t number, const AbortHandle& watch) const {
    return mesh_.connector[other].wait(semaphore_, number + 1, watch);
  }

 private:
  const HierarchyView& view_;
  const StagedMesh& mesh_;
  int semaphore_;
};

}  // namespace tutti
