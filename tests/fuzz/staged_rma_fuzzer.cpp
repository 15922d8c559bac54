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
  server.register_region(bytes, false);
  server.register_region(std::as_writable_bytes(std::span(words)), true);
  {
    std::vector<std::byte> freed(100);
    server.deregister_region(server.register_region(freed, true));
  }

  check(server.answer(1, input).size() <= bytes.size());
  if (const std::optional<Bytes> message = server.take_message(1))
    check(input.substr(sizeof(StagedRmaHeader)) == *message);
}

}  // namespace tutti
