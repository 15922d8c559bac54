// Our own count of a send queue's room. Hardware frees a slot only once a later completion has been polled, and
// Soft-RoCE accepts an overflow without a word, so neither can be left to say when to stop.
#pragma once
#include <cstdint>

namespace tutti {

class SendBudget {
 public:
  /// `shared` is the room in the completion queue. When a link breaks, every request that it holds takes an entry.
  SendBudget(std::uint64_t depth, std::uint64_t& shared) : depth_(depth), shared_(shared) {}
  SendBudget(const SendBudget&) = delete;
  SendBudget& operator=(const SendBudget&) = delete;
  ~SendBudget() { complete(posted_ - completed_); }

  /// For one request, which is one of `together` that may all share the completion queue.
  bool has_room(std::uint64_t together = 1) const { return posted_ - completed_ < depth_ && shared_ >= together; }

  void post() {
    ++posted_;
    --shared_;
  }

  void complete(std::uint64_t requests) {
    completed_ += requests;
    shared_ += requests;
  }

  std::uint64_t posted() const { return posted_; }
  std::uint64_t completed() const { return completed_; }

 private:
  std::uint64_t depth_;
  std::uint64_t& shared_;
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
};

}  // namespace tutti
