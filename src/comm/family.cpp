#include "comm/family.hpp"

#include <algorithm>
#include <numeric>

#include "transport/bootstrap/together.hpp"
#include "transport/bootstrap/wire.hpp"

namespace tutti {
namespace {

/// Lets the parent's watchdog, which names ranks as the program knows them, give up before the child's rendezvous does.
constexpr double kExtraSeconds = 5;

/// The ranks of a parent that go into one child.
struct Party {
  std::string_view call;     ///< The entry point.
  std::uint64_t number = 0;  ///< The same on all of them, and higher for each call.
  std::vector<int> ranks;    ///< Sorted.

  /// Its series tells apart different entry points, and different sets of ranks.
  HostCallId id() const {
    Writer writer;
    writer.bytes(call);
    for (const int rank : ranks) writer.plain(rank);
    return {fingerprint(writer.take()), number};
  }
};

/// A communicator of one rank ignores its id.
ncclUniqueId open_for(const Communicator& parent, int size) {
  return size > 1 ? open_child_rendezvous(parent.settings()) : ncclUniqueId{};
}

/// Runs the all-gathers that lead up to the rendezvous. The last may fail here and not on others, which would then go
/// on to wait for this rank, and blame it if it exits.
void agree(Communicator& parent, Engine& engine, Communicator& child, const Party& party,
           const std::function<void()>& steps) {
  try {
    parent.collectively(party.call, child.join_fault(), steps);
  } catch (const Error& error) {
    if (party.ranks.size() > 1) engine.watchdog()->cancel_host_call(party.id(), error);
    throw;
  }
}

void join_child(Engine& parent, Communicator& child, const Party& party, HostCall::Stage stage,
                const std::function<Seat()>& find_seat) {
  if (parent.watchdog() == nullptr) return child.join(find_seat());
  const Watchdog::HostCallScope scope(*parent.watchdog(),
                                      {party.call, party.id(), party.ranks, &child.join_fault(), stage});
  try {
    std::unique_ptr<Control> control =
        child.meet(find_seat(), stage == HostCall::Stage::Rendezvous ? kExtraSeconds : 0);
    scope.leave_rendezvous();
    child.set_up(std::move(control));
  } catch (...) {
    throw scope.explain(current_error());
  }
}

/// The parent's ranks that have asked for `color`, in the order of the child's.
std::vector<int> gather_members(Control& control, int color, int key, const Fault& fault) {
  struct Wish {
    int color, key;
  };
  const std::vector<Bytes> wishes = control.all_gather(to_bytes(Wish{color, key}), fault);
  std::vector<int> members;
  for (int rank = 0; rank < control.size() && color != NCCL_SPLIT_NOCOLOR; ++rank)
    if (from_bytes<Wish>(wishes[rank]).color == color) members.push_back(rank);
  std::ranges::stable_sort(members, {}, [&](int rank) { return from_bytes<Wish>(wishes[rank]).key; });
  return members;
}

/// What a rank brings to a grow.
struct Offer {
  enum Source : std::uint8_t { kArgument, kGetUniqueId, kNone };

  Source source = kNone;
  ncclUniqueId id{};
};

ncclUniqueId agree_on_id(Control& control, const Offer& own, const Fault& fault) {
  Offer best;
  for (const Bytes& bytes : control.all_gather(to_bytes(own), fault))
    if (const auto offer = from_bytes<Offer>(bytes); offer.source < best.source) best = offer;
  if (best.source == Offer::kNone)
    fail(ncclInvalidArgument,
         "uniqueId is NULL on every rank, and none has called ncclCommGetUniqueId since the last grow");
  return best.id;
}

}  // namespace

void split(Communicator& parent, Communicator& child, int color, int key) {
  const std::shared_ptr<Engine> engine = parent.engine();
  Control& control = engine->control();
  Party party{"ncclCommSplit", control.next_round()};
  Seat seat{};
  agree(parent, *engine, child, party, [&] {
    const std::vector<int> members = gather_members(control, color, key, child.join_fault());
    party.ranks = members;
    std::ranges::sort(party.ranks);
    seat.size = static_cast<int>(members.size());
    seat.rank = static_cast<int>(std::ranges::find(members, control.rank()) - members.begin());
    const bool leads = seat.size > 0 && seat.rank == 0;
    const Bytes own = together(control, [&] { return leads ? to_bytes(open_for(parent, seat.size)) : Bytes(); });
    const std::vector<Bytes> ids = control.all_gather(own, child.join_fault());
    if (seat.size > 0) seat.id = from_bytes<ncclUniqueId>(ids[members[0]]);
  });
  if (seat.size > 0) join_child(*engine, child, party, HostCall::Stage::Rendezvous, [&] { return seat; });
}

void shrink(Communicator& parent, Communicator& child, const std::vector<int>& excluded) {
  const std::shared_ptr<Engine> engine = parent.engine();
  Control& control = engine->control();
  Party party{"ncclCommShrink"};
  for (int rank = 0; rank < control.size(); ++rank)
    if (!std::ranges::binary_search(excluded, rank)) party.ranks.push_back(rank);

  // Ranks that were left out of an earlier shrink have not counted it, so each set of ranks has its own count.
  const std::string set = text("shrink/{:x}", party.id().series);
  party.number = parent.next_number(set);
  join_child(*engine, child, party, HostCall::Stage::Rendezvous, [&] {
    Seat seat{.rank = static_cast<int>(std::ranges::lower_bound(party.ranks, control.rank()) - party.ranks.begin()),
              .size = static_cast<int>(party.ranks.size())};
    const std::string key = text("{}/{}", set, party.number);
    if (seat.rank == 0) {
      seat.id = open_for(parent, seat.size);
      control.publish(key, to_bytes(seat.id));
    } else {
      seat.id = from_bytes<ncclUniqueId>(control.look_up(party.ranks[0], key, child.join_fault()).value);
    }
    return seat;
  });
}

void grow(Communicator& parent, Communicator& child, const std::optional<ncclUniqueId>& id, int size) {
  const std::shared_ptr<Engine> engine = parent.engine();
  Control& control = engine->control();
  Party party{"ncclCommGrow", control.next_round(), std::vector<int>(control.size())};
  std::iota(party.ranks.begin(), party.ranks.end(), 0);
  const std::optional<ncclUniqueId> kept = parent.exchange_grow_id({});
  const Offer own = id ? Offer{Offer::kArgument, *id} : kept ? Offer{Offer::kGetUniqueId, *kept} : Offer{};
  Seat seat{.rank = control.rank(), .size = size};
  try {
    agree(parent, *engine, child, party, [&] { seat.id = agree_on_id(control, own, child.join_fault()); });
  } catch (const Error& error) {
    // The new ranks would wait for this rank to arrive.
    if (own.source != Offer::kNone)
      call_off_rendezvous(own.id, {ncclRemoteError, text("{} failed: {}", control.describe(seat.rank), error.what())});
    throw;
  }
  join_child(*engine, child, party, HostCall::Stage::RendezvousWithNewRanks, [&] { return seat; });
}

}  // namespace tutti
