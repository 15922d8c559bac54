#include "comm/footprint.hpp"

#include <algorithm>

namespace tutti {
namespace {

std::span<const std::byte> input_of(const Call& call, Clique clique) {
  const Kind kind = call.signature.kind;
  if (kind == Kind::Recv || (from_root(kind) && clique.rank != call.signature.peer)) return {};
  return {call.send, call.signature.bytes * input_shards(kind, clique.ranks)};
}

std::span<const std::byte> output_of(const Call& call, Clique clique) {
  if (call.signature.kind == Kind::Send) return {};
  return {call.recv, static_cast<std::size_t>(call.output_bytes(clique.rank, clique.ranks))};
}

}  // namespace

void Footprint::Addresses::add(Buffer buffer) {
  if (buffer.empty()) return;
  const std::byte *start = buffer.data(), *end = start + buffer.size();
  for (auto next = start_by_end_.upper_bound(start); next != start_by_end_.end() && next->second < end;) {
    start = std::min(start, next->second);
    end = std::max(end, next->first);
    next = start_by_end_.erase(next);
  }
  start_by_end_[end] = start;
}

bool Footprint::Addresses::overlap(Buffer buffer) const {
  const auto next = start_by_end_.upper_bound(buffer.data());
  return !buffer.empty() && next != start_by_end_.end() && next->second < buffer.data() + buffer.size();
}

void Footprint::add(std::span<const Work> works, Clique clique) {
  for (const Work& work : works) {
    read_.add(input_of(work.call, clique));
    written_.add(output_of(work.call, clique));
  }
}

bool Footprint::conflicts(std::span<const Work> works, Clique clique) const {
  return std::ranges::any_of(works, [&](const Work& work) {
    const Buffer output = output_of(work.call, clique);
    return written_.overlap(input_of(work.call, clique)) || written_.overlap(output) || read_.overlap(output);
  });
}

}  // namespace tutti
