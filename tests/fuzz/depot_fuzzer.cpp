// One-sided requests on the control plane. AddressSanitizer sees any access outside the admitted memory.
#include <vector>

#include "backend/host_device.hpp"
#include "fuzz.hpp"
#include "rma/depot.hpp"

namespace tutti {

void fuzz(std::string_view input) {
  std::vector<std::byte> bytes(100);
  std::vector<std::uint64_t> words(4);
  HostDevice device;
  Depot depot(device, 0, 2, [](int rank) { return std::to_string(rank); });
  depot.admit(bytes, false);
  depot.admit(std::as_writable_bytes(std::span(words)), true);
  {
    std::vector<std::byte> freed(100);
    depot.dismiss(depot.admit(freed, true));
  }

  check(depot.answer(1, input).size() <= bytes.size());
  if (const std::optional<Bytes> letter = depot.collect(1)) check(input.substr(sizeof(Order)) == *letter);
}

}  // namespace tutti
