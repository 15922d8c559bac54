// The TCP data stream and the verbs signal messages. AddressSanitizer sees any write outside the registered regions.
#include <vector>

#include "fuzz.hpp"
#include "transport/bootstrap/wire.hpp"
#include "transport/net/tcp/frame.hpp"
#include "transport/net/verbs/signal_message.hpp"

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
    for (SignalReorderBuffer reorder; !reader.rest().empty(); reorder.publish(regions))
      reorder.add(reader.plain<SignalMessage>());
    return;
  }
  for (FrameReader frames(regions); !reader.rest().empty();)
    frames.consume(std::as_bytes(std::span(reader.raw(std::min(piece, reader.rest().size())))));
}

}  // namespace tutti
