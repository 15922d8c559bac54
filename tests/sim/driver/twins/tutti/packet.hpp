// Line packets are checked for the link that they cross.
#pragma once
#pragma GCC system_header

#define LinePackets UncheckedLinePackets
#define LL128Format UncheckedLL128Format
#include_next <tutti/packet.hpp>
#undef LinePackets
#undef LL128Format

namespace tutti {

struct LinePackets : UncheckedLinePackets {
  static void write(std::byte* slot, const Row& row, std::uint64_t flag) {
    sim::store_line(slot, kWireBytes - kPayloadBytes - sizeof flag);
    UncheckedLinePackets::write(slot, row, flag);
  }
};
using LL128Format = LinePackets;

}  // namespace tutti
