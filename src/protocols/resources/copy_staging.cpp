#include "protocols/resources/copy_staging.hpp"

#include "base/log.hpp"
#include "transport/bootstrap/together.hpp"

namespace tutti {
namespace {

// What follows each rank's data.
constexpr std::size_t kBarrierAt = CopyStaging::kBytes;
constexpr std::size_t kBacklogAt = kBarrierAt + sizeof(StreamBarrier::Words);
constexpr std::size_t kFifosAt = round_up(kBacklogAt + sizeof(std::uint64_t), alignof(Fifo));

template <class T>
std::vector<T*> in_each(const SharedRegion& region, int ranks, std::size_t offset) {
  std::vector<T*> places(ranks);
  for (int rank = 0; rank < ranks; ++rank) places[rank] = reinterpret_cast<T*>(region.of(rank).data() + offset);
  return places;
}

}  // namespace

std::unique_ptr<CopyStaging> CopyStaging::open(Control& control, Device& device, bool with_fifos, const Fault& fault) {
  const auto goes_well = [&](const auto& step) {
    const std::string trouble = first_trouble(control, fault, step);
    if (!trouble.empty()) log::alert_once(text("kernels take the place of the copy engines: {}", trouble));
    return trouble.empty();
  };
  std::unique_ptr<Region> own;
  const auto allocate = [&] {
    const std::size_t bytes = kFifosAt + (with_fifos ? Fifos::bytes(control.size()) : 0);
    own = std::make_unique<Region>(control, device, bytes, Place::Host);
    own->publish();
  };
  if (!goes_well(allocate)) return nullptr;

  SharedRegion region(control, std::move(own), fault);
  const auto map_peers = [&] {
    for (int rank = 0; rank < control.size(); ++rank) {
      if (rank == control.rank()) continue;
      if (const std::optional<Error> error = region.of(rank).map(control, device, fault)) throw Error(*error);
    }
  };
  if (!goes_well(map_peers)) return nullptr;
  region.own()->withdraw();
  return std::make_unique<CopyStaging>(std::move(region), control, with_fifos);
}

CopyStaging::CopyStaging(SharedRegion region, const Control& control, bool with_fifos)
    : region_(std::move(region)),
      barrier_(in_each<StreamBarrier::Words>(region_, control.size(), kBarrierAt), control.rank()),
      backlog_(reinterpret_cast<std::uint64_t*>(of(control.rank()) + kBacklogAt)) {
  if (with_fifos) fifos_.emplace(in_each<Fifo>(region_, control.size(), kFifosAt), control.rank());
}

void CopyStaging::stop() const {
  barrier_.stop();
  if (fifos_) fifos_->stop();
}

void CopyStaging::report_waits(const AbortHandle& watch) const {
  barrier_.report_waits(watch);
  if (fifos_) fifos_->report_waits(watch);
}

}  // namespace tutti
