#include "batch.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#ifdef __SANITIZE_THREAD__
extern "C" void __tsan_ignore_thread_begin();
extern "C" void __tsan_ignore_thread_end();
#endif

namespace tutti::test {
namespace {

/// Spares ThreadSanitizer the work on the harness's own copies of the data, which the library never sees.
struct OnPrivateMemory {
#ifdef __SANITIZE_THREAD__
  OnPrivateMemory() { __tsan_ignore_thread_begin(); }
  ~OnPrivateMemory() { __tsan_ignore_thread_end(); }
#endif
};

constexpr std::byte kGuard{0xa5};
constexpr std::byte kOverwritten{0x3c};
constexpr std::size_t kGuardBytes = 256;

/// The first aligned offset that leaves a guard after `offset`.
std::size_t past_guard(std::size_t offset) { return (offset + 2 * kGuardBytes - 1) / kGuardBytes * kGuardBytes; }

/// How many bytes buffer number `which` lies past full alignment: less than a guard's length.
std::size_t skew(const Call& call, int rank, std::size_t which) {
  if (call.alignment == Alignment::Full) return 0;
  const std::size_t turn = call.count + 2 * which + (call.alignment == Alignment::PerRank ? rank * (which + 1) : 0);
  return turn % 17 * size_of(call.type);
}

Bits element_at(const std::byte* at, ncclDataType_t type) {
  Bits bits = 0;
  std::memcpy(&bits, at, size_of(type));
  return bits;
}

/// The communicator's own account of a fault, if it has one.
std::string trouble_of(const Member& member) {
  ncclResult_t state = ncclSuccess;
  if (ncclCommGetAsyncError(member.comm, &state) != ncclSuccess) return ". The job was aborted";
  return state == ncclSuccess ? "" : join(". ", ncclGetLastError(member.comm));
}

}  // namespace

Batch::Batch(Rank& rank, const Calls& calls) : rank_(rank), memory_(rank.memory) {
  for (const Call& call : calls) add(call, rank);
}

Batch::Slot Batch::place(const Call& call, const Member& member) const {
  Slot slot{call, &member, bytes()};
  const std::size_t first = slot.begin + kGuardBytes;
  slot.input = slot.output = first + skew(call, member.index, 0);
  // The space taken does not depend on the rank, so that all ranks' batches fill up together.
  if (call.overlaps()) {
    const std::size_t own_part = member.index * call.count * size_of(call.type);
    if (slot.input_bytes() < slot.output_bytes()) slot.input += own_part;
    if (slot.output_bytes() < slot.input_bytes()) slot.output += own_part;
    slot.end = past_guard(first + kGuardBytes + std::max(slot.input_bytes(), slot.output_bytes()));
  } else {
    const std::size_t second = past_guard(first + kGuardBytes + slot.input_bytes());
    slot.output = second + skew(call, member.index, 1);
    slot.end = past_guard(second + kGuardBytes + slot.output_bytes());
  }
  return slot;
}

bool Batch::has_room_for(const Call& call, const Member& member) const {
  return place(call, member).end <= std::min(memory_.size(), rank_.staging.size());
}

void Batch::add(const Call& call, const Member& member) {
  if (!has_room_for(call, member)) throw Failure(join("the harness has no room for ", show(call)));
  slots_.push_back(place(call, member));
}

/// Writes a slot as it is before its call. `image` stands for the slot's first byte.
void Batch::write_inputs(std::size_t position, std::byte* image) const {
  [[maybe_unused]] const OnPrivateMemory unwatched;
  const Slot& slot = slots_[position];
  const std::uint64_t seed = mix(seed_, position);
  std::memset(image, static_cast<int>(kGuard), slot.end - slot.begin);
  const Bits scalar = scalar_of(slot.call, slot.member->index, seed);
  std::memcpy(image, &scalar, size_of(slot.call.type));
  const Piece input = input_of(slot.call, *slot.member, seed);
  input.write(image + (slot.input - slot.begin), 0, input.count);
}

void Batch::fill(std::uint64_t seed) {
  seed_ = seed;
  for (std::size_t position = 0; position < size(); ++position) {
    write_inputs(position, &rank_.staging[slots_[position].begin]);
  }
  device().copy(memory_.data(), rank_.staging.data(), bytes(), rank_.stream);
  if (size() > 0) note(rank_.index, join("in a batch of ", size(), " calls from ", show(slots_[0].call)));
}

void Batch::enqueue(std::size_t position, cudaStream_t stream) const {
  const auto& [call, member, begin, input, output, end] = slots_.at(position);
  Buffers buffers{&memory_[input], &memory_[output], &memory_[begin]};
  if (call.alignment == Alignment::PerRank && member->index % 2 == 1) {
    if (!call.reads_on(*member) || call.count == 0) buffers.input = nullptr;
    if (!call.writes_on(*member) || call.count == 0) buffers.output = nullptr;
  }
  test::enqueue(call, *member, buffers, stream);
}

void Batch::enqueue_all() const {
  for (std::size_t position = 0; position < size(); ++position) enqueue(position, rank_.stream);
}

void Batch::overwrite_input(std::size_t position, cudaStream_t stream) const {
  const Slot& slot = slots_.at(position);
  if (slot.call.overlaps() || slot.call.count == 0) return;
  device().fill(&memory_[slot.input], kOverwritten, slot.input_bytes(), stream);
}

void Batch::check() {
  device().copy(rank_.staging.data(), memory_.data(), bytes(), rank_.stream);
  std::vector<std::byte> expected;
  for (std::size_t position = 0; position < size(); ++position) check(position, expected);
  const Member* asked = nullptr;
  for (const Slot& slot : slots_) {
    if (std::exchange(asked, slot.member) == slot.member) continue;
    ncclResult_t asynchronous_error = ncclSuccess;
    NCCL_OK(ncclCommGetAsyncError(slot.member->comm, &asynchronous_error));
    NCCL_OK(asynchronous_error);
  }
}

void Batch::check(std::size_t position, std::vector<std::byte>& expected) const {
  [[maybe_unused]] const OnPrivateMemory unwatched;
  const Slot& slot = slots_[position];
  const Call& call = slot.call;
  const std::size_t bytes = slot.end - slot.begin;
  const std::size_t input = slot.input - slot.begin;
  const std::size_t output = slot.output - slot.begin;
  const std::size_t width = size_of(call.type);
  if (expected.size() < bytes) expected.resize(bytes);
  write_inputs(position, expected.data());
  if (overwritten_ && !call.overlaps()) std::fill_n(&expected[input], slot.input_bytes(), kOverwritten);
  for (const Piece& piece : output_of(call, *slot.member, mix(seed_, position))) {
    piece.write(&expected[output + piece.first * width], 0, piece.count);
  }

  const std::byte* const actual = &rank_.staging[slot.begin];
  if (std::memcmp(actual, expected.data(), bytes) == 0) return;
  for (std::size_t at = 0; at < bytes; at += width) {
    const Bits got = element_at(actual + at, call.type);
    const Bits wanted = element_at(&expected[at], call.type);
    if (got == wanted) continue;
    const bool in_output = call.writes_on(*slot.member) && at >= output && at < output + slot.output_bytes();
    if (in_output && call.reduces() && is_nan(call.type, got) && is_nan(call.type, wanted)) continue;
    const auto from = [&](std::size_t start) { return static_cast<std::ptrdiff_t>(at / width - start / width); };
    throw Failure(join("call ", position, " of ", size(), ", ", show(call), ", as rank ", slot.member->index, " of ",
                       slot.member->size(), ": output[", from(output), "]",
                       in_output ? "" : join(", which is input[", from(input), "] and must not be written,"), " is ",
                       show(call.type, got), ", not ", show(call.type, wanted), trouble_of(*slot.member)));
  }
}

void verify(Rank& rank, const Calls& calls) { verify(rank, rank, calls); }

void verify(Rank& rank, const Member& member, const Calls& calls) {
  for (std::size_t next = 0; next < calls.size();) {
    Batch batch(rank);
    do {
      batch.add(calls[next++], member);
    } while (next < calls.size() && batch.has_room_for(calls[next], member));
    batch.fill(mix(next, calls[next - 1].count));
    batch.enqueue_all();
    batch.check();
  }
}

void verify_from_one_thread(Job& job, const Calls& calls) {
  std::deque<Batch> batches;
  for (int rank = 0; rank < job.size(); ++rank) batches.emplace_back(job[rank], calls).fill();
  for (std::size_t position = 0; position < calls.size(); ++position) {
    grouped([&] {
      for (int rank = 0; rank < job.size(); ++rank) batches[rank].enqueue(position, job[rank].stream);
    });
  }
  job.run([&](Rank& rank) { batches[rank.index].check(); });
}

Call varied(Call plain, std::size_t variant) {
  plain.root = static_cast<int>(mix(variant, 0) % 1000);
  plain.in_place = variant % 2 == 1;
  plain.alignment = std::array{Alignment::Full, Alignment::PerRank, Alignment::Alike}.at(variant % 3);
  return plain;
}

Call sized(Kind kind, std::size_t bytes, int ranks, ncclDataType_t type) {
  Call call{.kind = kind, .count = 1, .type = type};
  const std::size_t step = std::max(call.input_count(ranks), call.output_count(ranks)) * size_of(type);
  call.count = (bytes + step - 1) / step;
  return call;
}

Calls tour(int ranks, const std::vector<std::size_t>& sizes) {
  Calls calls;
  for (const std::size_t bytes : sizes) {
    for (const Kind kind : kKinds) {
      const std::uint64_t turn = mix(bytes + ranks, calls.size());
      Call call = varied(sized(kind, bytes, ranks, kTypes.at(turn % kTypes.size())), turn >> 8);
      call.op = kOps.at((turn >> 32) % kOps.size());
      calls.push_back(call);
    }
  }
  return calls;
}

}  // namespace tutti::test
