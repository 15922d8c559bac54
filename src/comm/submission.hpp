#pragma once
#include "algos/plan.hpp"
#include "rma/one_sided.hpp"

namespace tutti {

/// One communicator's share of a group, or a single call.
struct Submission {
  std::vector<Work> collectives;
  std::vector<Work> transfers;
  std::vector<OneSided> one_sided;
  std::vector<cudaStream_t> streams;
  bool is_whole_group = true;  ///< No other communicator has a share.

  void add(Work work, cudaStream_t stream);
  void add(const OneSided& call, cudaStream_t stream);
  void clear();

  bool group_has_only_transfers() const {
    return is_whole_group && !transfers.empty() && collectives.empty() && one_sided.empty();
  }
  /// Whether a send or receive needs an earlier collective to have finished with its memory.
  bool transfers_depend_on_collectives(Clique clique) const;

 private:
  void add(cudaStream_t stream);
};

}  // namespace tutti
