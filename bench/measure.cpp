#include "bench/measure.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

namespace tutti::bench {
namespace {

/// Enough calls to hide a batch's launch, and few enough that a whole sweep takes seconds.
int choose_calls(const Cell& cell, int ranks, double microseconds_a_call) {
  constexpr double kBytesInBatch = 1 << 30;
  constexpr double kFewestCalls = 20;
  constexpr double kMostCalls = 256;
  constexpr double kLongestBatchMicroseconds = 10'000;
  const double by_size =
      std::clamp(kBytesInBatch / static_cast<double>(cell.bytes * ranks + 1), kFewestCalls, kMostCalls);
  return static_cast<int>(std::clamp(kLongestBatchMicroseconds / (microseconds_a_call + 1), 1.0, by_size));
}

/// Calls that are run together again and again: eagerly, or as replays of one graph for each rank.
class Batch {
 public:
  Batch(const Harness& harness, const LibraryUnderTest& tested, const Cell& cell, int calls)
      : tested_(tested), cell_(cell), calls_(calls), graphs_(harness.ranks().size()) {
    if (cell.graph_launches > 0) harness.each_thread([&](ThreadRanks thread_ranks) { capture(thread_ranks); });
  }

  int calls() const { return calls_ * std::max(1, cell_.graph_launches); }

  void queue(ThreadRanks thread_ranks) const {
    if (cell_.graph_launches == 0) tested_.issue(thread_ranks, cell_, calls_);
    for (int launch = 0; launch < cell_.graph_launches; ++launch)
      for (const Rank& rank : thread_ranks) graphs_[rank.local]();
  }

 private:
  void capture(ThreadRanks thread_ranks) {
    for (const Rank& rank : thread_ranks) rank.gpu->begin_capture();
    std::exception_ptr failure;
    try {
      tested_.issue(thread_ranks, cell_, calls_);
    } catch (...) {
      failure = std::current_exception();
    }
    for (const Rank& rank : thread_ranks) {
      rank.gpu->make_current();
      graphs_[rank.local] = rank.gpu->end_capture();
    }
    if (failure) std::rethrow_exception(failure);
    for (const Rank& rank : thread_ranks)
      if (!graphs_[rank.local]) throw std::runtime_error("it made a CUDA call that spoilt the graph capture");
    tested_.wait(thread_ranks);
  }

  const LibraryUnderTest& tested_;
  Cell cell_;
  int calls_;
  std::vector<Graph> graphs_;
};

class Measurement {
 public:
  Measurement(const Harness& harness, const LibraryUnderTest& tested, const Cell& cell)
      : harness_(harness), tested_(tested), cell_(cell), shape_(cell, harness.machine().ranks) {}

  /// Outputs are overwritten first, so that an earlier call's result cannot pass for a later one's.
  void fill(const Data& data) const {
    harness_.each_rank([&](const Rank& rank) {
      const Buffers buffers = tested_.buffers(rank, cell_);
      Pattern poison{.width = width_of(cell_.type)};
      poison.bits.fill(0xEEEEEEEEEEEEEEEE);
      rank.device->fill(buffers.recv, shape_.count * shape_.recv_parts, poison);
      rank.device->fill(buffers.send, shape_.count * shape_.send_parts, data.input(rank.number));
    });
  }

  /// Microseconds for one call, with `batches` timed.
  double time(const Batch& batch, int batches) const {
    std::vector<double> slowest(batches);
    std::mutex mutex;
    harness_.each_thread([&](ThreadRanks thread_ranks) {
      for (int mark = 0; mark <= batches; ++mark) {
        batch.queue(thread_ranks);
        for (const Rank& rank : thread_ranks) rank.device->mark(mark);
      }
      tested_.wait(thread_ranks);
      const std::lock_guard lock(mutex);
      for (const Rank& rank : thread_ranks)
        for (int index = 0; index < batches; ++index)
          slowest[index] = std::max(slowest[index], rank.device->microseconds_after(index));
    });
    harness_.processes().take_maximum(slowest);
    std::sort(slowest.begin(), slowest.end());
    return slowest[batches / 2] / batch.calls();
  }

  std::size_t count_wrong(const Batch& batch, const Data& data) const {
    fill(data);
    harness_.each_thread([&](ThreadRanks thread_ranks) {
      batch.queue(thread_ranks);
      tested_.wait(thread_ranks);
    });
    std::atomic<std::size_t> wrong = 0;
    harness_.each_rank([&](const Rank& rank) {
      const std::byte* const recv = tested_.buffers(rank, cell_).recv;
      for (std::size_t part = 0; part < shape_.recv_parts; ++part)
        if (const auto expected = data.output(rank.number, static_cast<int>(part)))
          wrong += rank.device->count_wrong(recv + part * shape_.part_bytes, shape_.count, *expected);
    });
    auto total = static_cast<double>(wrong);
    harness_.processes().take_sum(total);
    return static_cast<std::size_t>(total);
  }

 private:
  const Harness& harness_;
  const LibraryUnderTest& tested_;
  const Cell& cell_;
  Shape shape_;
};

Cell with_launches(Cell cell, int graph_launches) {
  cell.graph_launches = graph_launches;
  return cell;
}

}  // namespace

Timing measure(const Harness& harness, const LibraryUnderTest& tested, const Cell& cell, const Plan& plan) {
  const int ranks = harness.machine().ranks;
  const Measurement measurement(harness, tested, cell);
  measurement.fill(Data(cell, ranks, 0));
  // Eager, so that connections are made outside the capture. Its time says how many calls a batch can afford.
  const double rough =
      measurement.time(Batch(harness, tested, with_launches(cell, 0), std::max(1, plan.warm_up_calls)), 1);

  int calls = plan.calls > 0 ? plan.calls : choose_calls(cell, ranks, rough);
  // A rank that started late makes that time far too long, so a short batch gets a second opinion.
  if (plan.calls == 0 && calls < choose_calls(cell, ranks, 0))
    calls = choose_calls(cell, ranks, measurement.time(Batch(harness, tested, cell, calls), 1));

  const Batch batch(harness, tested, cell, calls);
  Timing timing{.microseconds = measurement.time(batch, kTimedBatches), .calls = batch.calls()};
  if (!plan.check) return timing;
  const Data changed(cell, ranks, 1);
  if (!cell.in_place) {
    timing.wrong = measurement.count_wrong(batch, changed);
  } else {  // A second call would take the first one's output for its input.
    const Batch single(harness, tested, with_launches(cell, std::min(1, cell.graph_launches)), 1);
    timing.wrong = measurement.count_wrong(single, changed);
  }
  return timing;
}

std::size_t count_wrong(const Harness& harness, const LibraryUnderTest& tested, const Cell& cell, std::uint64_t seed) {
  constexpr int kRounds = 4;
  constexpr int kBackToBack = 3;
  const Measurement measurement(harness, tested, cell);
  std::uint64_t round = seed * kRounds;
  const auto wrong_after = [&](const Batch& batch) {
    return measurement.count_wrong(batch, Data(cell, harness.machine().ranks, round++));
  };
  const Cell eager = with_launches(cell, 0);
  std::size_t wrong = wrong_after(Batch(harness, tested, eager, 1));
  if (cell.graph_launches > 0) {
    const Batch replayed(harness, tested, with_launches(cell, 1), 1);
    wrong += wrong_after(replayed);
    wrong += wrong_after(replayed);
  }
  return wrong + wrong_after(Batch(harness, tested, eager, cell.in_place ? 1 : kBackToBack));
}

}  // namespace tutti::bench
