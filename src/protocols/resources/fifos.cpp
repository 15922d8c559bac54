#include "protocols/resources/fifos.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

namespace tutti {
namespace {

using StreamWords = std::vector<StreamWord>;

/// What crosses the link in the time that a slot takes to change hands.
constexpr double kBytesForATurn = 256 << 10;

StreamWords turns_of(Fifo::End& end, int slot, std::uint32_t value) {
  StreamWords words;
  for (std::uint64_t& word : end.turns[slot]) words.push_back({&word, value});
  return words;
}

StreamWords operator+(StreamWords first, const StreamWords& then) {
  first.insert(first.end(), then.begin(), then.end());
  return first;
}

}  // namespace

int Fifos::tile_bytes(std::int64_t message_bytes) {
  const double best = std::sqrt(static_cast<double>(message_bytes) * kBytesForATurn);
  return round_up(static_cast<int>(std::clamp<double>(best, 1, Fifo::kSlotBytes)),
                  Fifo::kChannels * Fifo::kStripeBytes);
}

template <class Visit>
void Fifos::each_end(const Visit& visit) const {
  for (int other = 0; other < clique_.ranks - 1; ++other) {
    const int peer = clique_.rank_of(other);
    for (const bool sends : {true, false}) visit(with(peer, sends).end(sends), peer);
  }
}

Fifos::Fifos(std::vector<Fifo*> members, int rank)
    : members_(std::move(members)), clique_{rank, static_cast<int>(members_.size())} {
  // Every slot starts as the sender's. The receiver touches these flags only once it has been sent something.
  for (int other = 0; other < clique_.ranks - 1; ++other)
    for (auto& words : with(clique_.rank_of(other), true).end(true).turns) std::ranges::fill(words, Fifo::kAllFlags);
}

Fifo& Fifos::with(int peer, bool sends) const {
  const int sender = sends ? clique_.rank : peer, receiver = sends ? peer : clique_.rank;
  return members_[receiver][Clique{receiver, clique_.ranks}.other_of(sender)];
}

void Fifos::copy(const Call& transfer, Launcher& launcher) const {
  const bool sends = transfer.signature.kind == Kind::Send;
  Fifo& fifo = with(transfer.signature.peer, sends);
  Fifo::End &ours = fifo.end(sends), &theirs = fifo.end(!sends);
  const auto note = [&](std::uint32_t awaited) { return StreamWords{{&ours.awaited, awaited}}; };
  const std::int64_t tile = tile_bytes(transfer.bytes());

  StreamWords handover;
  for (std::int64_t at = 0; at < transfer.bytes(); at += tile) {
    const int slot = Fifo::slot_for(at, tile);
    const std::size_t bytes = std::min(tile, transfer.bytes() - at);
    const Copy one =
        sends ? Copy{fifo.slots[slot], transfer.send + at, bytes} : Copy{transfer.recv + at, fifo.slots[slot], bytes};
    launcher.write_and_wait(note(slot + 1) + handover, turns_of(ours, slot, Fifo::kAllFlags));
    launcher.copy({&one, 1}, {});
    handover = turns_of(ours, slot, 0) + turns_of(theirs, slot, Fifo::kAllFlags);
  }
  launcher.write_and_wait(note(0) + handover, {});
}

void Fifos::stop() const {
  each_end([&](Fifo::End& end, int /*peer*/) { set_high_half(end.state); });
  each_end([&](Fifo::End& end, int /*peer*/) {
    for (auto& words : end.turns) std::ranges::for_each(words, set_high_half);
  });
}

void Fifos::report_waits(const AbortHandle& watch) const {
  const auto lacks_a_flag = [](const std::uint64_t& word) { return load_relaxed(&word) < Fifo::kAllFlags; };
  each_end([&](const Fifo::End& end, int peer) {
    const std::uint64_t awaited = load_relaxed(&end.awaited);
    if (awaited != 0 && std::ranges::any_of(end.turns[awaited - 1], lacks_a_flag)) watch.report_waiting_for(peer);
  });
}

}  // namespace tutti
