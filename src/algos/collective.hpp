// The kernels for ranks that form one group: log the call, run an algorithm over a wire, poison the output on failure.
#pragma once
#include "algos/one_shot.hpp"
#include "algos/poison.hpp"
#include "algos/reducers.hpp"
#include "algos/two_shot.hpp"

namespace tutti {

template <class Mesh>
struct CallArguments {
  Context context;
  bool hand_over;  ///< See Grid::take_turn.
  Call call;
  Mesh mesh;
};

/// As many as fit in 4 KiB of kernel parameters.
inline constexpr int kMaxSeriesCalls = 64;

template <class Mesh>
struct SeriesArguments {
  Context context;
  bool hand_over;
  int count;
  int lanes;  ///< The most that any call uses.
  Mesh mesh;
  Call calls[kMaxSeriesCalls];
};

enum class Shape : std::uint8_t { OneShot, TwoShot };

/// One call.
template <class Wire, Shape kShape, class Kinds, class Reducer>
struct CallKernel {
  using Arguments = CallArguments<typename Wire::Mesh>;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    const Context& context = arguments.context;
    const Call& call = arguments.call;
    grid.once([&] { record(context, call.signature); });
    const int lane = Wire::lane_of(grid, call.lanes);
    grid.take_turn(arguments.hand_over);
    if (lane >= call.lanes) return;

    Wire wire(context, arguments.mesh, grid, lane);
    const Flow flow(Kinds::kind(call), call, wire.seat());
    const Reducer reducer(call, flow.seat.ranks);
    bool completed;
    if constexpr (kShape == Shape::TwoShot)
      completed = two_shot(wire, call, flow, reducer);
    else
      completed = one_shot(wire, call, flow, reducer);
    if (!completed) poison(context, Wire::crew(grid, call.lanes), &call, 1);
  }
};

/// Any calls, one after another. Each uses the lanes that it would use alone, so ranks need not group alike.
template <class Wire>
struct SeriesKernel {
  using Arguments = SeriesArguments<typename Wire::Mesh>;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    const Context& context = arguments.context;
    grid.once([&] {
      if (Warp::thread() == 0) context.log.record(arguments.count, [&](int i) { return arguments.calls[i].signature; });
    });
    const int lane = Wire::lane_of(grid, arguments.lanes);
    grid.take_turn(arguments.hand_over);
    if (lane >= arguments.lanes) return;

    Wire wire(context, arguments.mesh, grid, lane);
    for (int i = 0; i < arguments.count; ++i) {
      const Call& call = arguments.calls[i];
      if (lane >= call.lanes) continue;
      if (!(reduces(call.signature.kind) ? perform<AnyReducer>(wire, call) : perform<Copier>(wire, call)))
        return poison(context, Wire::crew(grid, arguments.lanes), arguments.calls, arguments.count);
    }
  }

 private:
  template <class Reducer>
  TUTTI_HD static bool perform(Wire& wire, const Call& call) {
    const Flow flow(call.signature.kind, call, wire.seat());
    const Reducer reducer(call, flow.seat.ranks);
    return call.two_shot ? two_shot(wire, call, flow, reducer) : one_shot(wire, call, flow, reducer);
  }
};

}  // namespace tutti
