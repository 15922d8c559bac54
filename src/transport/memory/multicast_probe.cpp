#include "transport/memory/multicast_probe.hpp"

#include "backend/device.hpp"
#include "base/bytes.hpp"

namespace tutti {
namespace {

struct Encoding {
  const char* name;
  int bytes;
  std::array<std::uint32_t, 3> numbers;  ///< 0, 1 and 2.
};

/// In SwitchType's order.
constexpr std::array<Encoding, MulticastProbe::kTypes> kEncodings{{{"float32", 4, {0, 0x3f800000, 0x40000000}},
                                                                   {"float16", 2, {0, 0x3c00, 0x4000}},
                                                                   {"bfloat16", 2, {0, 0x3f80, 0x4000}}}};

template <class NumberAt>
Bytes encoded(const Encoding& encoding, const NumberAt& number_at) {
  Bytes row;
  for (int element = 0; element < kRowBytes / encoding.bytes; ++element)
    row += to_bytes(encoding.numbers.at(number_at(element))).substr(0, encoding.bytes);
  return row;
}

/// Each element is one on two members and zero on the rest, so its sum is exact in any order.
Bytes terms_of(const Encoding& encoding, int member, int members) {
  return encoded(encoding, [&](int element) { return (element + member) % members < 2 ? 1 : 0; });
}

}  // namespace

void MulticastProbe::write_terms(Device& device, const Arguments& arguments) {
  Bytes terms;
  for (const Encoding& encoding : kEncodings) terms += terms_of(encoding, arguments.self, arguments.members);
  device.copy(arguments.own, terms.data(), terms.size());
}

void MulticastProbe::check(Device& device, const Arguments& arguments) {
  Bytes seen(bytes(arguments.members), '\0');
  device.copy(seen.data(), arguments.own, seen.size());
  const auto row = [&](std::size_t number) { return seen.substr(number * kRowBytes, kRowBytes); };
  for (int type = 0; type < kTypes; ++type)
    if (row(kTypes + type) != encoded(kEncodings.at(type), [](int) { return 2; }))
      fail(ncclSystemError, "the switch's sum of {} differs from the ordinary one", kEncodings.at(type).name);
  for (int member = 0; member < arguments.members; ++member)
    if (row(2 * kTypes + member) != terms_of(kEncodings[0], member, arguments.members))
      fail(ncclSystemError, "a multicast store did not arrive");
}

}  // namespace tutti
