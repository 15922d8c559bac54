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
    const int slot = call.first_slot + call.peer, their_slot = call.first_slot + primitives.rma().control.rank();
    OneSidedArguments& arguments =
        all.emplace_back(OneSidedArguments{.broken = primitives.broken(),
                                           .semaphore = primitives.waiting(call.peer, slot, false),
                                           .signals = call.awaits == 0,
                                           .awaits = call.awaits});
    if (!arguments.signals) continue;
    PeerConnection& connection = primitives.connection(call.peer);
    if (call.first_slot != 0 && connection.their_signals() != primitives.pads().counts)
      fail(ncclInvalidUsage, "{} has another numRmaCtx or numRmaSig, so it can be sent only sigIdx 0 in ctx 0",
           primitives.rma().control.describe(call.peer));
    arguments.semaphore = connection.signalling(arguments.semaphore, slot, their_slot);
    if (call.bytes > 0) add_put(arguments, call, connection, windows);
  }
  return all;
}

}  // namespace tutti
