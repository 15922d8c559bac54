// The kernels for ranks that form one clique: log the call, run an algorithm over a protocol, and poison the output on
// failure.
#pragma once
#include <tuple>

#include "algos/one_shot.hpp"
#include "algos/two_shot.hpp"
#include "protocols/attendance.hpp"
#include "protocols/direct.hpp"
#include "protocols/eager.hpp"
#include "protocols/packet.hpp"
#include "protocols/poison.hpp"
#include "protocols/reducers.hpp"
#include "protocols/staged.hpp"

namespace tutti {

/// In ProtocolKind's order.
template <ProtocolKind kKind, class Size>
using ProtocolOf =
    std::tuple_element_t<static_cast<int>(kKind),
                         std::tuple<PacketProtocol<NarrowPackets, Size>, PacketProtocol<LinePackets, Size>,
                                    EagerProtocol<Size>, StagedProtocol<Size>, DirectProtocol<Size>>>;

template <class Mesh>
struct CallArguments {
  Context context;
  bool triggers_early;  ///< See PdlTrigger.
  Call call;
  Mesh mesh;
};

/// As many as fit in 4 KiB of kernel parameters.
inline constexpr int kMaxSeriesCalls = 64;

struct SeriesArguments {
  Context context;
  int count;
  PacketMesh packets;
  EagerMesh eager;
  Call calls[kMaxSeriesCalls];
};
static_assert(sizeof(SeriesArguments) <= 4096);

/// One channel's part in a call. Returns false if the communicator stopped first.
template <class Algorithm, class Protocol, class Kinds, class Reducer>
TUTTI_HD bool run_channel(const Context& context, const typename Protocol::Mesh& mesh, const Call& call,
                          ChannelSlot slot, PdlTrigger trigger) {
  Protocol protocol(context, mesh, slot, Protocol::load_state(context, mesh, slot), trigger);
  const Flow flow(Kinds::kind(call), call, protocol.clique());
  const Reducer reducer(call, flow.clique.ranks);
  const bool completed = Algorithm::run(protocol, call, flow, reducer);
  protocol.save_state();
  return completed;
}

/// One call.
template <class Algorithm, class Protocol, class Kinds, class Reducer>
struct CallKernel {
  using Arguments = CallArguments<typename Protocol::Mesh>;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    constexpr bool kByWarp = Protocol::kChannelsAreWarps;
    const Context& context = arguments.context;
    const Call& call = arguments.call;
    grid.once([&] { record(context, call.signature); });
    const PdlTrigger trigger(grid, arguments.triggers_early, kByWarp && call.has_spare_warp());
    const ChannelSlot slot = kByWarp ? ChannelSlot::of_warp(call, grid.block, grid.warp_in_block)
                                     : ChannelSlot{grid.block, grid.block, grid.warp_in_block};
    grid.pdl_wait();
    if (!slot.exists()) return;

    if (!run_channel<Algorithm, Protocol, Kinds, Reducer>(context, arguments.mesh, call, slot, trigger))
      poison(context, kByWarp ? WarpGroup{slot.index, call.channels} : grid.warp_group(), &call, 1);
  }
};

/// Any calls that use packets, one after another. Each has the channels that it would have alone, so ranks need not
/// group alike.
template <class Format, class Size>
struct SeriesKernel {
  using Arguments = SeriesArguments;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    const Context& context = arguments.context;
    const Attendance attendance(context.attendance, grid);
    grid.once([&] {
      if (Warp::thread() == 0) context.log.record(arguments.count, [&](int i) { return arguments.calls[i].signature; });
    });
    grid.pdl_wait();

    BlockSet blocks(grid.block);
    for (int i = 0; i < arguments.count; ++i) {
      if (i == 1) blocks = regroup(attendance, blocks);
      const Call& call = arguments.calls[i];
      for (BlockSet left = blocks; !left.empty();) {
        const ChannelSlot channel = ChannelSlot::of_warp(call, left.take(), grid.warp_in_block);
        if (!(channel.exists() ? perform(arguments, call, channel) : i > 0 || Warp::all(context.is_healthy())))
          return poison(context, grid.warp_group(), arguments.calls, arguments.count);
      }
    }
  }

 private:
  /// A peer that launches the calls one by one starts the second only when all of our blocks have done the first. So no
  /// block goes on while others have yet to start.
  TUTTI_HD static BlockSet regroup(const Attendance& attendance, BlockSet own) {
    constexpr int kLooks = 64;
    int looks = 0;
    while (looks < kLooks && !attendance.all_have_started()) ++looks;
    if (looks == kLooks && attendance.leave()) return {};
    own.add(attendance.inherit());
    return own;
  }

  TUTTI_HD static bool perform(const Arguments& arguments, const Call& call, ChannelSlot slot) {
    if constexpr (std::is_same_v<Format, LinePackets>)
      if (call.protocol == ProtocolKind::Eager)
        return perform_as<OneShot, EagerProtocol<Size>>(arguments.context, arguments.eager, call, slot);
    using Protocol = PacketProtocol<Format, Size>;
    if (call.shape == Shape::TwoShot)
      return perform_as<TwoShot, Protocol>(arguments.context, arguments.packets, call, slot);
    return perform_as<OneShot, Protocol>(arguments.context, arguments.packets, call, slot);
  }

  template <class Algorithm, class Protocol>
  TUTTI_HD static bool perform_as(const Context& context, const typename Protocol::Mesh& mesh, const Call& call,
                                  ChannelSlot slot) {
    return reduces(call.signature.kind)
               ? run_channel<Algorithm, Protocol, AnyKind, AnyReducer>(context, mesh, call, slot, {})
               : run_channel<Algorithm, Protocol, AnyKind, Copier>(context, mesh, call, slot, {});
  }
};

}  // namespace tutti
