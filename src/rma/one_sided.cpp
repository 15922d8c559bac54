#include "rma/one_sided.hpp"

namespace tutti {
namespace {

constexpr std::uint64_t kBytesPerBlock = 128 << 10;
constexpr std::uint64_t kMostBlocks = 32;

void add_put(OneSidedKernel::Arguments& arguments, const OneSided& call, PeerConnection& connection,
             const Windows& windows) {
  // The network sends only from registered memory. From anywhere else, the other ways still work.
  const RegionInfo outbox = windows.info_of(call.source, call.bytes)
                                .value_or(RegionInfo{.bytes = call.bytes, .base = const_cast<std::byte*>(call.source)});
  arguments.port = connection.port(outbox, windows.find(call.window)->memory.of(call.peer));
  arguments.target = call.offset;
  arguments.source = call.source - outbox.base;
  arguments.bytes = call.bytes;
  if (arguments.port.remote == nullptr && !arguments.port.network.exists()) connection.rma().staged.wake();
}

}  // namespace

OneSidedLaunches::OneSidedLaunches(Primitives& primitives, const Windows& windows, std::span<const OneSided> calls)
    : primitives_(primitives) {
  for (const OneSided& call : calls) {
    // Each rank has the slot of its own number on every other's pads.
    Arguments& arguments = calls_.emplace_back(Arguments{.broken = primitives.broken(),
                                                         .semaphore = primitives.waiting(call.peer, call.peer, false),
                                                         .signals = call.awaits == 0,
                                                         .awaits = call.awaits});
    if (!arguments.signals) continue;
    PeerConnection& connection = primitives.connection(call.peer);
    arguments.semaphore = connection.signalling(arguments.semaphore, call.peer, primitives.rma().control.rank());
    if (call.bytes > 0) add_put(arguments, call, connection, windows);
  }
}

void OneSidedLaunches::launch_signals(Launcher& launcher) const {
  const bool on_gpu = primitives_.rma().device.info().backend == Backend::Cuda;
  for (Arguments call : calls_) {
    if (!call.signals) continue;
    if (on_gpu && call.port.remote != nullptr && call.bytes > kBytesPerBlock) {
      Arguments put = call;
      put.signals = false;
      launch(put, static_cast<int>(std::min(divide_up(call.bytes, kBytesPerBlock), kMostBlocks)), launcher);
      call.bytes = 0;
    }
    launch(call, 1, launcher);
  }
}

void OneSidedLaunches::launch_waits(Launcher& launcher) const {
  for (const Arguments& call : calls_)
    if (!call.signals) launch(call, 1, launcher);
}

void OneSidedLaunches::launch(const Arguments& arguments, int blocks, Launcher& launcher) const {
  const int warps = arguments.bytes > 0 && arguments.port.remote != nullptr ? kMaxWarpsPerBlock : 1;
  launcher.launch({primitives_.kernel(), blocks, warps, &arguments, false});
}

}  // namespace tutti
