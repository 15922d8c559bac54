#include "comm/family.hpp"

#include <algorithm>
#include <numeric>

#include "comm/together.hpp"
#include "transport/control/wire.hpp"

namespace tutti {
namespace {

/// Lets the parent's watchdog, which names ranks as the program knows them, give up before the child's rendezvous does.
constexpr double kExtraSeconds = 5;

/// Tells apart the calls of different entry points, and of different sets of ranks.
std::uint64_t series_of(std::string_view name, const std::vector<int>& ranks) {
  Writer writer;
  writer.bytes(name);
  for (const int rank : ranks) writer.plain(rank);
  return fingerprint(writer.take());
}

/// A communicator of one rank ignores its id.
ncclUniqueId open_for(const Communicator& parent, int size) {
  return size > 1 ? open_child_rendezvous(parent.settings()) : ncclUniqueId{};
}

/// `ranks` are those of the parent that go into the child, sorted, and `number` is the same on all of them.
void join_child(Engine& parent, Communicator& child, std::string_view name, std::uint64_t number,
                const std::vector<int>& ranks, HostCall::Stage stage, const std::function<Seat()>& find_seat) {
  if (parent.watchdog() == nullptr) return child.join(find_seat());
  const Watchdog::Attending attending(*parent.watchdog(),
                                      {name, {series_of(name, ranks), number}, ranks, &child.join_fault(), stage});
  try {
    std::unique_ptr<Control> control =
        child.meet(find_seat(), stage == HostCall::Stage::Rendezvous ? kExtraSeconds : 0);
    attending.leave_rendezvous();
    child.set_up(std::move(control));
  } catch (...) {
    throw attending.explain(current_error());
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
  constexpr std::string_view kName = "ncclCommSplit";
  const std::shared_ptr<Engine> engine = parent.engine();
  Control& control = engine->control();
  const std::uint64_t number = control.next_round();
  std::vector<int> members;
  Seat seat{};
  parent.collectively(kName, child.join_fault(), [&] {
    members = gather_members(control, color, key, child.join_fault());
    seat.size = static_cast<int>(members.size());
    seat.rank = static_cast<int>(std::ranges::find(members, control.rank()) - members.begin());
    const bool leads = seat.size > 0 && seat.rank == 0;
    const Bytes own = together(control, [&] { return leads ? to_bytes(open_for(parent, seat.size)) : Bytes(); });
    const std::vector<Bytes> ids = control.all_gather(own, child.join_fault());
    if (seat.size > 0) seat.id = from_bytes<ncclUniqueId>(ids[members[0]]);
  });
  if (members.empty()) return;
  std::ranges::sort(members);
  join_child(*engine, child, kName, number, members, HostCall::Stage::Rendezvous, [&] { return seat; });
}

void shrink(Communicator& parent, Communicator& child, const std::vector<int>& excluded) {
  constexpr std::string_view kName = "ncclCommShrink";
  const std::shared_ptr<Engine> engine = parent.engine();
  Control& control = engine->control();
  std::vector<int> members;
  for (int rank = 0; rank < control.size(); ++rank)
    if (!std::ranges::binary_search(excluded, rank)) members.push_back(rank);

  // Ranks that were left out of an earlier shrink have not counted it, so each set of ranks has its own count.
  const std::string set = text("shrink/{:x}", series_of(kName, members));
  const int number = parent.next_number(set);
  join_child(*engine, child, kName, number, members, HostCall::Stage::Rendezvous, [&] {
    Seat seat{.rank = static_cast<int>(std::ranges::lower_bound(members, control.rank()) - members.begin()),
              .size = static_cast<int>(members.size())};
    const std::string key = text("{}/{}", set, number);
    if (seat.rank == 0) {
      seat.id = open_for(parent, seat.size);
      control.publish(key, to_bytes(seat.id));
    } else {
      seat.id = from_bytes<ncclUniqueId>(control.look_up(members[0], key, child.join_fault()).value);
    }
    return seat;
  });
}

void grow(Communicator& parent, Communicator& child, const std::optional<ncclUniqueId>& id, int size) {
  constexpr std::string_view kName = "ncclCommGrow";
  const std::shared_ptr<Engine> engine = parent.engine();
  Control& control = engine->control();
  const std::uint64_t number = control.next_round();
  const std::optional<ncclUniqueId> kept = parent.exchange_grow_id({});
  const Offer own = id ? Offer{Offer::kArgument, *id} : kept ? Offer{Offer::kGetUniqueId, *kept} : Offer{};
  Seat seat{.rank = control.rank(), .size = size};
  try {
    parent.collectively(kName, child.join_fault(), [&] { seat.id = agree_on_id(control, own, child.join_fault()); });
  } catch (const Error& error) {
    // The new ranks would wait for this rank to arrive.
    if (own.source != Offer::kNone)
      call_off_rendezvous(own.id, {ncclRemoteError, text("{} failed: {}", control.describe(seat.rank), error.what())});
    throw;
  }
  std::vector<int> members(control.size());
  std::iota(members.begin(), members.end(), 0);
  join_child(*engine, child, kName, number, members, HostCall::Stage::RendezvousWithNewRanks, [&] { return seat; });
}

}  // namespace tutti
