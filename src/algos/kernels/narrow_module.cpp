#include "algos/kernels/group_kernels.hpp"

namespace tutti {

using NarrowWire = PacketWire<NarrowPackets, UpTo<kMaxPeers>>;

TUTTI_BEGIN_MODULE(narrow)
TUTTI_KERNEL(packet_series, SeriesKernel<NarrowPackets, UpTo<kMaxPeers>>)
TUTTI_WIRE_KERNELS(TUTTI_UNDIVIDED_KERNELS, packet_one_shot, Shape::OneShot, NarrowWire)
TUTTI_GENERAL_KERNELS(packet_two_shot, CallKernel, NarrowWire, Shape::TwoShot)
TUTTI_END_MODULE(narrow)

}  // namespace tutti
