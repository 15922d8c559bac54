#include "transport/memory/probe.hpp"

#include <algorithm>
#include <cstring>

#include "transport/memory/probe_kernel.hpp"

namespace tutti {
namespace {

using Moves = std::vector<ProbeKernel::Move>;

std::size_t end_of(std::size_t bytes, std::size_t ranks) {
  return std::max(round_up(bytes, kRowBytes), ranks * kRowBytes);
}

void run_probe_kernel(Device& device, const Moves& moves) {
  for (std::size_t done = 0; done < moves.size(); done += ProbeKernel::kMostMoves) {
    ProbeKernel::Arguments arguments{
        static_cast<int>(std::min<std::size_t>(moves.size() - done, ProbeKernel::kMostMoves))};
    std::copy_n(&moves[done], arguments.count, arguments.moves);
    device.run(probe_kernel, &arguments, 1);
  }
}

}  // namespace

void Probe::load(Device& device) { device.load(probe_module); }

std::size_t Probe::with_room(std::size_t bytes, std::size_t ranks) {
  return end_of(bytes, ranks) + (kAreas - 1) * ranks * kRowBytes;
}

Probe::Probe(Device& device, std::vector<std::byte*> memory, int self, std::size_t bytes, std::uint64_t seed)
    : device_(device), memory_(std::move(memory)), self_(self), end_(end_of(bytes, memory_.size())), seed_(seed) {}

std::byte* Probe::row(int owner, Area area, int rank) const {
  const std::size_t start = area == kFirst ? 0 : end_ + (area - kLast) * memory_.size() * kRowBytes;
  return memory_[owner] + start + std::ptrdiff_t{rank} * kRowBytes;
}

std::vector<std::uint64_t> Probe::pattern(int rank) const {
  std::vector<std::uint64_t> words(kRowBytes / sizeof(std::uint64_t));
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = (seed_ + rank * words.size() + i) * 0x9e3779b97f4a7c15;
  return words;
}

std::vector<int> Probe::peers() const {
  std::vector<int> peers;
  for (int rank = 0; rank < std::ssize(memory_); ++rank)
    if (rank != self_ && memory_[rank] != nullptr) peers.push_back(rank);
  return peers;
}

/// The loads have a launch of their own, so that no cache can answer them.
void Probe::store_and_load() const {
  std::byte* const source = row(self_, kPatterns, self_);
  Moves stores, loads;
  for (const int peer : peers()) {
    stores.insert(stores.end(), {{row(peer, kFirst, self_), source}, {row(peer, kLast, self_), source}});
    loads.insert(loads.end(), {{row(self_, kLoadedFirst, peer), row(peer, kFirst, self_)},
                               {row(self_, kLoadedLast, peer), row(peer, kLast, self_)}});
  }
  if (stores.empty()) return;
  device_.copy(source, pattern(self_).data(), kRowBytes);
  run_probe_kernel(device_, stores);
  run_probe_kernel(device_, loads);
}

std::vector<Probe::Failure> Probe::finish() const {
  if (peers().empty()) return {};
  const std::size_t area_bytes = memory_.size() * kRowBytes;
  std::vector<std::byte> seen(kPatterns * area_bytes);
  device_.copy(seen.data(), row(self_, kFirst, 0), area_bytes);
  device_.copy(seen.data() + area_bytes, row(self_, kLast, 0), seen.size() - area_bytes);
  device_.copy(row(self_, kFirst, 0), std::vector<std::byte>(area_bytes).data(), area_bytes);

  const auto holds = [&](Area area, int rank, int author) {
    return std::memcmp(&seen[area * area_bytes + std::size_t{kRowBytes} * rank], pattern(author).data(), kRowBytes) ==
           0;
  };
  std::vector<Failure> failures;
  for (const int peer : peers()) {
    if (!holds(kFirst, peer, peer) || !holds(kLast, peer, peer))
      failures.push_back({peer, false});
    else if (!holds(kLoadedFirst, peer, self_) || !holds(kLoadedLast, peer, self_))
      failures.push_back({peer, true});
  }
  return failures;
}

}  // namespace tutti
