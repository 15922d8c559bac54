#include "comm/child_communicator.hpp"

#include <algorithm>
#include <numeric>

#include "transport/bootstrap/together.hpp"
#include "transport/bootstrap/wire.hpp"

namespace tutti {
namespace {

/// Lets the parent's watchdog, which names ranks as the program knows them, give up before the child's rendezvous does.
constexpr double kExtraSeconds = 5;

/// The ranks of a parent that go into one child.
struct Participants {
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
void agree(Communicator& parent, Engine& engine, Communicator& child, const Participants& participants,
           const std::function<void()>& steps) {
  try {
    parent.collectively(participants.call, child.join_fault(), steps);
  } catch (const Error& error) {
    if (participants.ranks.size() > 1) engine.watchdog()->cancel_host_call(participants.id(), error);
    throw;
  }
}

void join_child(Engine& parent, Communicator& child, const Participants& participants, HostCall::Stage stage,
                const std::function<InitArguments()>& find_arguments) {
  if (parent.watchdog() == nullptr) return child.join(find_arguments());
  const Watchdog::HostCallScope scope(
      *parent.watchdog(), {participants.call, participants.id(), participants.ranks, &child.join_fault(), stage});
  try {
    std::unique_ptr<Control> control =
        child.bootstrap(find_arguments(), stage == HostCall::Stage::Rendezvous ? kExtraSeconds : 0);
    scope.leave_rendezvous();
    child.set_up(std::move(control));
  } catch (...) {
    throw scope.explain(current_error());
  }
}

/// The parent's ranks that have asked for `color`, in the order of the child's.
std::vector<int> gather_members(Control& control, int color, int key, const Fault& fault) {
  struct ColorAndKey {
    int color, key;
  };
  const std::vector<Bytes> requests = control.all_gather(to_bytes(ColorAndKey{color, key}), fault);
  std::vector<int> members;
  for (int rank = 0; rank < control.size() && color != NCCL_SPLIT_NOCOLOR; ++rank)
    if (from_bytes<ColorAndKey>(requests[rank]).color == color) members.push_back(rank);
  std::ranges::stable_sort(members, {}, [&](int rank) { return from_bytes<ColorAndKey>(requests[rank]).key; });
  return members;
}

/// What a rank brings to a grow.
struct GrowId {
  enum Source : std::uint8_t { kArgument, kGetUniqueId, kNone };

  Source source = kNone;
  ncclUniqueId id{};
};

ncclUniqueId agree_on_id(Control& control, const GrowId& own, const Fault& fault) {
  GrowId best;
  for (const Bytes& bytes : control.all_gather(to_bytes(own), fault))
    if (const auto candidate = from_bytes<GrowId>(bytes); candidate.source < best.source) best = candidate;
  if (best.source == GrowId::kNone)
    fail(ncclInvalidArgument,
         "uniqueId is NULL on every rank, and none has called ncclCommGetUniqueId since the last grow");
  return best.id;
}

}  // namespace

void split(Communicator& parent, Communicator& child, int color, int key) {
  const std::shared_ptr<Engine> engine = parent.engine();
  Control& control = engine->control();
  Participants participants{"ncclCommSplit", control.next_round()};
  InitArguments arguments{};
  agree(parent, *engine, child, participants, [&] {
    const std::vector<int> members = gather_members(control, color, key, child.join_fault());
    participants.ranks = members;
    std::ranges::sort(participants.ranks);
    arguments.size = static_cast<int>(members.size());
    arguments.rank = static_cast<int>(std::ranges::find(members, control.rank()) - members.begin());
    const bool leads = arguments.size > 0 && arguments.rank == 0;
    const Bytes own = together(control, [&] { return leads ? to_bytes(open_for(parent, arguments.size)) : Bytes(); });
    const std::vector<Bytes> ids = control.all_gather(own, child.join_fault());
    if (arguments.size > 0) arguments.id = from_bytes<ncclUniqueId>(ids[members[0]]);
  });
  if (arguments.size > 0)
    join_child(*engine, child, participants, HostCall::Stage::Rendezvous, [&] { return arguments; });
}

void shrink(Communicator& parent, Communicator& child, const std::vector<int>& excluded) {
  const std::shared_ptr<Engine> engine = parent.engine();
  Control& control = engine->control();
  Participants participants{"ncclCommShrink"};
  for (int rank = 0; rank < control.size(); ++rank)
    if (!std::ranges::binary_search(excluded, rank)) participants.ranks.push_back(rank);

  // Ranks that were left out of an earlier shrink have not counted it, so each set of ranks has its own count.
  const std::string set = text("shrink/{:x}", participants.id().series);
  participants.number = parent.next_number(set);
  join_child(*engine, child, participants, HostCall::Stage::Rendezvous, [&] {
    InitArguments arguments{.rank = static_cast<int>(std::ranges::lower_bound(participants.ranks, control.rank()) -
                                                     participants.ranks.begin()),
                            .size = static_cast<int>(participants.ranks.size())};
    const std::string key = text("{}/{}", set, participants.number);
    if (arguments.rank == 0) {
      arguments.id = open_for(parent, arguments.size);
      control.publish(key, to_bytes(arguments.id));
    } else {
      arguments.id = from_bytes<ncclUniqueId>(control.look_up(participants.ranks[0], key, child.join_fault()).value);
    }
    return arguments;
  });
}

void grow(Communicator& parent, Communicator& child, const std::optional<ncclUniqueId>& id, int size) {
  const std::shared_ptr<Engine> engine = parent.engine();
  Control& control = engine->control();
  Participants participants{"ncclCommGrow", control.next_round(), std::vector<int>(control.size())};
  std::iota(participants.ranks.begin(), participants.ranks.end(), 0);
  const std::optional<ncclUniqueId> kept = parent.exchange_grow_id({});
  const GrowId own = id ? GrowId{GrowId::kArgument, *id} : kept ? GrowId{GrowId::kGetUniqueId, *kept} : GrowId{};
  InitArguments arguments{.rank = control.rank(), .size = size};
  try {
    agree(parent, *engine, child, participants, [&] { arguments.id = agree_on_id(control, own, child.join_fault()); });
  } catch (const Error& error) {
    // The new ranks would wait for this rank to arrive.
    if (own.source != GrowId::kNone)
      cancel_rendezvous(own.id,
                        {ncclRemoteError, text("{} failed: {}", control.describe(arguments.rank), error.what())});
    throw;
  }
  join_child(*engine, child, participants, HostCall::Stage::RendezvousWithNewRanks, [&] { return arguments; });
}

}  // namespace tutti
