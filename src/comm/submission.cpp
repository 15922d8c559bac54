#include "comm/submission.hpp"

#include <algorithm>

#include "comm/footprint.hpp"

namespace tutti {

void Submission::add(Work work, cudaStream_t stream) {
  work.position = collectives.size() + transfers.size();
  (is_transfer(work.call.signature.kind) ? transfers : collectives).push_back(work);
  add(stream);
}

void Submission::add(const OneSided& call, cudaStream_t stream) {
  one_sided.push_back(call);
  add(stream);
}

void Submission::add(cudaStream_t stream) {
  if (std::ranges::find(streams, stream) == streams.end()) streams.push_back(stream);
}

void Submission::clear() {
  collectives.clear();
  transfers.clear();
  one_sided.clear();
  streams.clear();
}

bool Submission::transfers_depend_on_collectives(Clique clique) const {
  Footprint footprint;
  auto next = collectives.begin();
  return std::ranges::any_of(transfers, [&](const Work& transfer) {
    for (; next != collectives.end() && next->position < transfer.position; ++next) footprint.add({&*next, 1}, clique);
    return footprint.conflicts({&transfer, 1}, clique);
  });
}

}  // namespace tutti
