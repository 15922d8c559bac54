// The kernels for ranks that form one group: log the call, run an algorithm over a wire, poison the output on failure.
#pragma once
#include "algos/attendance.hpp"
#include "algos/eager_wire.hpp"
#include "algos/one_shot.hpp"
#include "algos/packet_wire.hpp"
#include "algos/poison.hpp"
#include "algos/reducers.hpp"
#include "algos/two_shot.hpp"

namespace tutti {

template <class Mesh>
struct CallArguments {
  Context context;
  bool hand_over;  ///< See HandOver.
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

/// One lane's part in a call. Returns false if the communicator stopped first.
template <class Wire, Shape kShape, class Kinds, class Reducer>
TUTTI_HD bool run_lane(const Context& context, const typename Wire::Mesh& mesh, const Call& call, Lane lane,
                       HandOver hand_over) {
  Wire wire(context, mesh, lane, hand_over);
  const Flow flow(Kinds::kind(call), call, wire.seat());
  const Reducer reducer(call, flow.seat.ranks);
  if constexpr (kShape == Shape::TwoShot)
    return two_shot(wire, call, flow, reducer);
  else
    return one_shot(wire, call, flow, reducer);
}

/// One call.
template <class Wire, Shape kShape, class Kinds, class Reducer>
struct CallKernel {
  using Arguments = CallArguments<typename Wire::Mesh>;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    const Context& context = arguments.context;
    const Call& call = arguments.call;
    grid.once([&] { record(context, call.signature); });
    const HandOver hand_over(grid, arguments.hand_over, Wire::kLanesAreWarps && call.has_spare_warp());
    const Lane lane = Wire::kLanesAreWarps ? Lane::of_warp(call, grid.block, grid.warp_in_block)
                                           : Lane{grid.block, grid.block, grid.warp_in_block};
    grid.await_predecessor();
    if (!lane.exists()) return;

    if (!run_lane<Wire, kShape, Kinds, Reducer>(context, arguments.mesh, call, lane, hand_over))
      poison(context, Wire::kLanesAreWarps ? Crew{lane.index, call.lanes} : grid.crew(), &call, 1);
  }
};

/// Any calls that use packets, one after another. Each has the lanes that it would have alone, so ranks need not group
/// alike.
template <class Format, class Size>
struct SeriesKernel {
  using Arguments = SeriesArguments;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    const Context& context = arguments.context;
    const Attendance attendance(context.attendance, grid);
    grid.once([&] {
      if (Warp::thread() == 0) context.log.record(arguments.count, [&](int i) { return arguments.calls[i].signature; });
    });
    grid.await_predecessor();

    BlockSet blocks(grid.block);
    for (int i = 0; i < arguments.count; ++i) {
      if (i == 1) blocks = regroup(attendance, blocks);
      const Call& call = arguments.calls[i];
      for (BlockSet left = blocks; !left.empty();) {
        const Lane lane = Lane::of_warp(call, left.take(), grid.warp_in_block);
        if (!(lane.exists() ? perform(arguments, call, lane) : i > 0 || Warp::all(load_relaxed(context.broken) == 0)))
          return poison(context, grid.crew(), arguments.calls, arguments.count);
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

  TUTTI_HD static bool perform(const Arguments& arguments, const Call& call, Lane lane) {
    if constexpr (std::is_same_v<Format, LinePackets>)
      if (call.shape == Shape::Eager)
        return perform_over<EagerWire<Size>, Shape::Eager>(arguments.context, arguments.eager, call, lane);
    using Wire = PacketWire<Format, Size>;
    if (call.shape == Shape::TwoShot)
      return perform_over<Wire, Shape::TwoShot>(arguments.context, arguments.packets, call, lane);
    return perform_over<Wire, Shape::OneShot>(arguments.context, arguments.packets, call, lane);
  }

  template <class Wire, Shape kShape>
  TUTTI_HD static bool perform_over(const Context& context, const typename Wire::Mesh& mesh, const Call& call,
                                    Lane lane) {
    return reduces(call.signature.kind) ? run_lane<Wire, kShape, AnyKind, AnyReducer>(context, mesh, call, lane, {})
                                        : run_lane<Wire, kShape, AnyKind, Copier>(context, mesh, call, lane, {});
  }
};

}  // namespace tutti
