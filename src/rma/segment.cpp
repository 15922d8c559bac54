#include "rma/segment.hpp"

#include <tutti/primitives.h>

namespace tutti {
namespace {

using Word = std::uint64_t;

void check_ids(int first, int count) {
  if (count < 1) fail(ncclInvalidArgument, "count is {}; it must be at least 1", count);
  if (first < 0 || first > TUTTI_NOTIFICATIONS - count)
    fail(ncclInvalidArgument, "notification {} does not exist; ids are from 0 to {}",
         first < 0 ? first : std::int64_t{first} + count - 1, TUTTI_NOTIFICATIONS - 1);
}

}  // namespace

Segment::Segment(Primitives& primitives, std::size_t bytes, Place place)
    : primitives_(primitives),
      memory_(primitives.share(std::make_unique<RmaRegion>(primitives.rma(), bytes, place))),
      notifications_(primitives.share(
          std::make_unique<RmaRegion>(primitives.rma(), TUTTI_NOTIFICATIONS * sizeof(Word), Place::Host))) {}

void Segment::write(std::size_t offset, int peer, std::size_t peer_offset, std::size_t bytes) {
  PeerConnection& connection = primitives_.connection(peer);
  connection.write(memory_.of(peer), peer_offset, *memory_.own(), offset, bytes);
}

void Segment::read(std::size_t offset, int peer, std::size_t peer_offset, std::size_t bytes) {
  PeerConnection& connection = primitives_.connection(peer);
  connection.read(*memory_.own(), offset, memory_.of(peer), peer_offset, bytes);
}

void Segment::notify(int peer, int id, std::uint64_t value) {
  check_ids(id, 1);
  if (value == 0) fail(ncclInvalidArgument, "value is 0, which stands for no notification");
  PeerConnection& connection = primitives_.connection(peer);
  connection.store(notifications_.of(peer), id * sizeof(Word), value);
}

std::optional<Segment::Notification> Segment::wait(int peer, int first, int count, double seconds) {
  if (peer != TUTTI_ANY_RANK) primitives_.rma().check_peer(peer);
  check_ids(first, count);
  auto* const words = reinterpret_cast<Word*>(notifications_.own()->data());
  std::optional<Notification> taken;
  primitives_.rma().await(peer, seconds, [&] {
    for (int id = first; id < first + count && !taken; ++id) {
      if (load_relaxed(words + id) == 0) continue;
      // Pairs with the release in PeerConnection::store, or in the thread that carried it out.
      if (const Word value = std::atomic_ref(words[id]).exchange(0, std::memory_order_acquire)) taken = {id, value};
    }
    return taken.has_value();
  });
  return taken;
}

}  // namespace tutti
