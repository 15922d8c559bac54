#include "crew.hpp"

#include <dlfcn.h>

#include <cstdlib>

namespace tutti::test {
namespace {

constexpr std::chrono::milliseconds kHeadStart{5};

template <class... Arguments>
void call_cuda(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (const int result = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name))(arguments...); result != 0)
    fail(ncclUnhandledCudaError, "{} gave {}", name, result);
}

/// Ranks wait for each other, so each needs a stream that waits for no other. They last as long as the process.
cudaStream_t stream_for(int rank, const DeviceInfo& device) {
  constexpr unsigned kNonBlocking = 1;
  static std::map<int, cudaStream_t> streams;
  cudaStream_t& stream = streams[rank];
  if (device.backend == Backend::Cuda && stream == nullptr) {
    int gpu = 0;
    void* context = nullptr;
    call_cuda("cuDeviceGet", &gpu, device.ordinal);
    call_cuda("cuDevicePrimaryCtxRetain", &context, gpu);
    call_cuda("cuCtxSetCurrent", context);
    call_cuda("cuStreamCreate", &stream, kNonBlocking);
  }
  return stream;
}

void join(Rank& rank, const ncclUniqueId& id, int size) try {
  const DeviceInfo& device = rank.device->info();
  const Control::JoinArgs arrival{id, rank.number, size, device.backend, to_bytes(RankInfo::of(device, rank.settings))};
  rank.engine = std::make_shared<Engine>(std::make_unique<Control>(arrival, rank.settings, *rank.fault), rank.device,
                                         rank.settings, "crew", rank.fault);
} catch (const Error& error) {
  rank.init_error = error.what();
}

std::uint32_t input(int rank, std::uint32_t call, std::size_t index) {
  return (static_cast<std::uint32_t>(index) * 0x9e3779b1 + call * 0x85ebca6b + 1) * (2 * rank + 3);
}

Submission submission_for(const Rank& rank, int size, const Exercise& exercise) {
  std::byte* const send = rank.buffers->data();
  std::byte* const recv = send + Rank::kBufferBytes;
  const std::size_t bytes = exercise.words * sizeof(std::uint32_t);
  Submission submission;
  if (exercise.kind == Kind::Send) {
    submission.add(Work{{send, nullptr, {bytes, (rank.number + 1) % size, Kind::Send}}}, rank.stream);
    submission.add(Work{{nullptr, recv, {bytes, (rank.number + size - 1) % size, Kind::Recv}}}, rank.stream);
  } else {
    submission.add(Work{{send, recv, {bytes, 0, exercise.kind, Type::U32, exercise.op}}}, rank.stream);
  }
  return submission;
}

}  // namespace

/// start_copy writes whole words, which other threads may be polling. The read waits for it.
void Rank::fill(const void* start, const void* end, const std::vector<std::uint64_t>& pattern) const {
  std::vector<std::uint64_t> words(static_cast<const std::uint64_t*>(end) - static_cast<const std::uint64_t*>(start));
  if (words.empty()) return;
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = pattern[i % pattern.size()];
  device->start_copy(const_cast<void*>(start), words.data(), words.size() * sizeof words[0]);
  read(buffers->data());
}

std::uint64_t Rank::read(const void* word) const {
  std::uint64_t value = 0;
  device->copy(&value, word, sizeof value);
  return value;
}

Crew::Crew(int size, const std::function<void(Rank&)>& adjust) : ranks(size), calls_(size) {
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);  // Streams that shared a hardware queue would wait for each other.
  const Settings settings{.socket_ifname = "=lo", .ib_disable = true, .init_seconds = 60, .timeout_seconds = 20};
  for (int number = 0; number < size; ++number) {
    Rank& rank = ranks[number];
    rank.number = number;
    rank.settings = settings;
    rank.device = Device::open(Settings::load().backend, 0);
    rank.stream = stream_for(number, rank.device->info());
    rank.buffers = rank.device->allocate_buffer(2 * Rank::kBufferBytes);
    adjust(rank);
  }
  const ncclUniqueId id = open_rendezvous(settings);
  on_threads(size, [&](int rank) { join(ranks[rank], id, size); });
}

testing::AssertionResult Crew::has_met() const {
  for (const Rank& rank : ranks)
    if (!rank.engine) return testing::AssertionFailure() << "rank " << rank.number << ": " << rank.init_error;
  return testing::AssertionSuccess();
}

std::uint32_t Crew::expected(int rank, const Exercise& exercise, std::size_t index) const {
  const int size = static_cast<int>(ranks.size());
  if (exercise.kind == Kind::Broadcast) return input(0, calls_[rank], index);
  if (exercise.kind == Kind::Send) return input((rank + size - 1) % size, calls_[rank], index);
  std::uint32_t sum = 0;
  for (int peer = 0; peer < size; ++peer) sum += input(peer, calls_[rank], index);
  return sum;
}

testing::AssertionResult Crew::call(int rank, const Exercise& exercise) try {
  const Rank& own = ranks[rank];
  std::vector<std::uint32_t> words(exercise.words);
  const std::size_t bytes = words.size() * sizeof words[0];
  ++calls_[rank];
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = input(rank, calls_[rank], i);
  own.device->copy(own.buffers->data(), words.data(), bytes);
  own.engine->submit(submission_for(own, static_cast<int>(ranks.size()), exercise));
  own.engine->drain();
  own.fault->check();
  own.device->copy(words.data(), own.buffers->data() + Rank::kBufferBytes, bytes);
  for (std::size_t i = 0; i < words.size(); ++i)
    if (words[i] != expected(rank, exercise, i))
      return testing::AssertionFailure() << "word " << i << " is wrong on rank " << rank << " in call " << calls_[rank];
  return testing::AssertionSuccess();
} catch (const Error& error) {
  return testing::AssertionFailure() << "rank " << rank << ": " << error.what();
}

testing::AssertionResult Crew::run(const Exercise& exercise, int early) {
  std::vector<testing::AssertionResult> results(ranks.size(), testing::AssertionSuccess());
  on_threads(static_cast<int>(ranks.size()), [&](int rank) {
    if (rank != early) std::this_thread::sleep_for(kHeadStart);
    results[rank] = call(rank, exercise);
  });
  for (const testing::AssertionResult& result : results)
    if (!result) return result;
  return testing::AssertionSuccess();
}

}  // namespace tutti::test
