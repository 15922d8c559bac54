// The memory that some calls read and write, to tell whether others may run at the same time.
#pragma once
#include <map>

#include "algos/plan.hpp"

namespace tutti {

class Footprint {
 public:
  /// `clique` is the rank's place in the calls' communicator.
  void add(std::span<const Work> works, Clique clique);
  /// Whether one of `works` writes what the earlier calls touch, or reads what they write.
  bool conflicts(std::span<const Work> works, Clique clique) const;

 private:
  using Buffer = std::span<const std::byte>;

  class Addresses {
   public:
    void add(Buffer buffer);
    bool overlap(Buffer buffer) const;

   private:
    std::map<const std::byte*, const std::byte*> start_by_end_;  // No two overlap.
  };

  Addresses read_;
  Addresses written_;
};

}  // namespace tutti
