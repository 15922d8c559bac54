#include "rma/one_sided.hpp"

namespace tutti {
namespace {

void add_put(OneSidedArguments& arguments, const OneSided& call, PeerConnection& connection, const Windows& windows) {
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

std::vector<OneSidedArguments> connect_one_sided(Primitives& primitives, const Windows& windows,
                                                 std::span<const OneSided> calls) {
  std::vector<OneSidedArguments> all;
  for (const OneSided& call : calls) {
    // Each rank has the slot of its own number on every other's pads.
    OneSidedArguments& arguments =
        all.emplace_back(OneSidedArguments{.broken = primitives.broken(),
                                           .semaphore = primitives.waiting(call.peer, call.peer, false),
                                           .signals = call.awaits == 0,
                                           .awaits = call.awaits});
    if (!arguments.signals) continue;
    PeerConnection& connection = primitives.connection(call.peer);
    arguments.semaphore = connection.signalling(arguments.semaphore, call.peer, primitives.rma().control.rank());
    if (call.bytes > 0) add_put(arguments, call, connection, windows);
  }
  return all;
}

}  // namespace tutti
