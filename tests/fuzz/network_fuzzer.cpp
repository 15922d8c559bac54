// The TCP data stream and the verbs notices. AddressSanitizer sees any write outside the registered regions.
#include <vector>

#include "fuzz.hpp"
#include "transport/bootstrap/wire.hpp"
#include "transport/net/tcp/frame.hpp"
#include "transport/net/verbs/notice.hpp"

namespace tutti {

void fuzz(std::string_view input) {
  std::vector<std::byte> payload(100);
  std::vector<std::uint64_t> semaphores(4);
  Regions regions;
  regions.add(payload);
  regions.add(std::as_writable_bytes(std::span(semaphores)));
  {
    std::vector<std::byte> freed(100);
    regions.remove(regions.add(freed));
  }

  Reader reader(input);
  const std::size_t piece = reader.plain<std::uint8_t>();
  if (piece == 0) {
    for (NoticeBoard board; !reader.rest().empty(); board.publish(regions)) board.pin(reader.plain<Notice>());
    return;
  }
  for (FrameReader frames(regions); !reader.rest().empty();)
    frames.consume(std::as_bytes(std::span(reader.raw(std::min(piece, reader.rest().size())))));
}

}  // namespace tutti
