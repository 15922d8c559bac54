#include "protocols/resources/copy_staging.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace tutti {
namespace {

/// They follow each rank's data.
std::vector<StreamBarrier::Words*> words_in(const SharedRegion& region, int ranks) {
  std::vector<StreamBarrier::Words*> words(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    words[rank] = reinterpret_cast<StreamBarrier::Words*>(region.of(rank).data() + CopyStaging::kBytes);
  return words;
}

}  // namespace

std::unique_ptr<CopyStaging> CopyStaging::open(Control& control, Device& device, const Fault& fault) {
  std::optional<Error> trouble;
  const auto is_well_everywhere = [&] {
    if (trouble) log::alert_once(text("kernels take the place of the copy engines: {}", trouble->what()));
    return std::ranges::none_of(control.all_gather(to_bytes(trouble.has_value()), fault), from_bytes<bool>);
  };
  std::unique_ptr<Region> own;
  try {
    own = std::make_unique<Region>(control, device, kBytes + sizeof(StreamBarrier::Words), Place::Host);
    own->publish();
  } catch (const Error& error) {
    trouble = error;
  }
  if (!is_well_everywhere()) return nullptr;

  SharedRegion region(control, std::move(own), fault);
  for (int rank = 0; rank < control.size() && !trouble; ++rank)
    if (rank != control.rank()) trouble = region.of(rank).map(control, device, fault);
  if (!is_well_everywhere()) return nullptr;
  region.own()->withdraw();
  return std::make_unique<CopyStaging>(std::move(region), control);
}

CopyStaging::CopyStaging(SharedRegion region, const Control& control)
    : region_(std::move(region)), barrier_(words_in(region_, control.size()), control.rank()) {}

}  // namespace tutti
