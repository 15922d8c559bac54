// What one rank has still to send to one peer, or may have to send again.
#pragma once
#include <deque>
#include <memory>

#include "transport/net/network.hpp"
#include "transport/net/request_ring.hpp"

namespace tutti {

/// Ops are numbered from zero for the life of the link, whatever connections carry them:
///
///     dropped            first()     released, unconfirmed     released()       unreleased       end()
///     the peer has them     |     flush has returned; kept for a replay  |   flush still waits     |
class SendQueue {
 public:
  /// A longer put becomes several ops, so that a broken connection loses little.
  static constexpr std::uint64_t kLongestOp = 1 << 20;
  static constexpr std::uint64_t kMostCopiedBytes = 64 << 20;

  struct Op {
    Network::Route route;
    Request request;
    std::optional<RequestRing::Receipt> receipt;
    std::unique_ptr<std::byte[]> copy;
  };

  explicit SendQueue(const Regions& regions) : regions_(regions) {}

  void push(const Network::Route& route, Request request, RequestRing::Receipt receipt);

  std::uint64_t first() const { return first_; }
  std::uint64_t released() const { return released_; }
  std::uint64_t end() const { return first_ + ops_.size(); }
  bool empty() const { return ops_.empty(); }
  bool has_unreleased() const { return released_ != end(); }
  bool has_unconfirmed() const { return released_ != first_; }
  bool has_copies() const { return copied_bytes_ != 0; }
  /// Whether so much is kept that it is time to ask the peer what it has.
  bool is_confirmation_due() const;
  const Op& operator[](std::uint64_t number) const { return ops_[number - first_]; }

  /// For a transport that releases an op before it has landed: its payload, in host memory that keeps it until it is
  /// confirmed. Null if that needs a copy for which there is no room yet.
  const std::byte* lasting_payload(std::uint64_t number);

  /// Lets flush return for the ops before `number`.
  void release(std::uint64_t number);
  /// Releases and drops the ops before `number`: the peer, or its adapter, has said that it has them.
  void confirm(std::uint64_t number);
  /// Whether all that a peer lacks, if it has applied the ops before `number`, is still here.
  bool can_resume_from(std::uint64_t number) const { return number >= signals_dropped_ && number <= end(); }

 private:
  const Regions& regions_;
  std::deque<Op> ops_;
  std::uint64_t first_ = 0;
  std::uint64_t released_ = 0;
  std::uint64_t signals_dropped_ = 0;  // One past the last op with a signal that is no longer kept.
  std::uint64_t copied_bytes_ = 0;
};

}  // namespace tutti
