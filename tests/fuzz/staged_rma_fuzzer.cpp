// One-sided requests on the control plane. AddressSanitizer sees any access outside the registered memory.
#include <vector>

#include "backend/host_device.hpp"
#include "fuzz.hpp"
#include "rma/staged_server.hpp"

namespace tutti {

void fuzz(std::string_view input) {
  std::vector<std::byte> bytes(100);
  std::vector<std::uint64_t> words(4);
  HostDevice device;
  StagedRmaServer server(device, 0, 2, [](int rank) { return std::to_string(rank); });
  server.register_region(1, bytes, false);
  server.register_region(2, std::as_writable_bytes(std::span(words)), true);
  {
    std::vector<std::byte> freed(100);
    server.register_region(3, freed, true);
    server.deregister_region(3);
  }

  check(server.answer(1, input).size() <= bytes.size());
  if (const std::optional<Bytes> message = server.take_message(1))
    check(input.substr(sizeof(StagedRmaHeader)) == *message);
}

}  // namespace tutti
