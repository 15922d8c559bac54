#include "algos/kernels/clique_kernels.hpp"

namespace tutti {

using NarrowProtocol = PacketProtocol<NarrowPackets, UpTo<kMaxPeers>>;

TUTTI_BEGIN_MODULE(narrow)
TUTTI_KERNEL(packet_series, SeriesKernel<NarrowPackets, UpTo<kMaxPeers>>)
TUTTI_PROTOCOL_KERNELS(TUTTI_UNDIVIDED_KERNELS, packet_one_shot, Shape::OneShot, NarrowProtocol)
TUTTI_GENERAL_KERNELS(packet_two_shot, CallKernel, NarrowProtocol, Shape::TwoShot)
TUTTI_END_MODULE(narrow)

}  // namespace tutti
