// Random calls on several communicators. --calls sets how many, and --seed which.
#include <numeric>

#include "harness/harness.hpp"

namespace tutti::test {
namespace {

constexpr std::size_t kCallsInBatch = 96;
constexpr std::size_t kGraphs = 3;

/// One rank of the test. All ranks draw the same numbers, so they make the same calls.
class Stress {
 public:
  explicit Stress(Rank& rank) : rank_(rank), members_{&rank} {
    std::vector<int> reversed(rank.size());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    add_child(0, reversed);
    std::erase_if(reversed, [&](int other) { return other % 2 != rank.index % 2; });
    add_child(rank.index % 2, reversed);
    rank.barrier();

    for (std::size_t i = 0; i < kGraphs; ++i) {
      Batch& batch = captured_.emplace_back(random_batch());
      batch.keep();
      graphs_.push_back(&rank.capture([this, &batch, plan = draw()] { enqueue(batch, plan, false); }));
    }
  }

  /// Makes and checks a batch of new calls, and often a replay before or after them. Returns how many calls that was.
  std::size_t round() {
    Batch eager = random_batch();
    eager.fill(draw());
    if (draw(3) == 0) {
      enqueue(eager, draw(), true);
      device().wait(rank_.other_stream());
      eager.check();
      return eager.size();
    }
    const std::size_t graph = draw(kGraphs);
    const bool replay_first = draw(2) == 0;
    captured_[graph].fill(draw());
    if (draw(4) == 0) delay_one_rank(draw(), rank_.stream);
    if (replay_first) graphs_[graph]->launch(rank_.stream);
    enqueue(eager, draw(), false);
    if (!replay_first) graphs_[graph]->launch(rank_.stream);
    eager.check();
    captured_[graph].check();
    return 2 * kCallsInBatch;
  }

 private:
  std::uint64_t draw() { return mix(mix(options().seed, 0), draws_++); }
  std::uint64_t draw(std::uint64_t below) { return draw() % below; }

  void add_child(int colour, const std::vector<int>& ranks) {
    ncclComm_t made = nullptr;
    NCCL_OK(ncclCommSplit(rank_.comm, colour, -rank_.index, &made, nullptr));
    members_.push_back(&rank_.adopt(made, ranks));
  }

  Batch random_batch() {
    Batch batch(rank_);
    batch.expect_overwritten_inputs();
    while (batch.size() < kCallsInBatch) {
      const std::size_t most_bytes = draw(300) == 0 ? 2 * kMiB : std::size_t{16} << draw(draw(20) == 0 ? 14 : 8);
      const Kind kind = kKinds.at(draw(kKinds.size()));
      const ncclDataType_t type = kTypes.at(draw(kTypes.size()));
      Call call = sized(kind, draw(most_bytes), rank_.size(), type);
      call.op = kOps.at(draw(kOps.size()));
      call.period = 37;
      const Member& member = *members_[draw(members_.size())];
      batch.add(varied(call, draw()), member);
    }
    return batch;
  }

  void delay_one_rank(std::uint64_t choice, cudaStream_t stream) const {
    if (static_cast<int>(choice % rank_.size()) != rank_.index) return;
    device().delay(std::chrono::microseconds(mix(choice, 0) % 300), stream);
  }

  /// `plan` decides the groups and, if `unruly`, the streams and delays.
  void enqueue(const Batch& batch, std::uint64_t plan, bool unruly) const {
    const auto stream_of = [&](std::size_t call) {
      return unruly && mix(~plan, call) % 3 == 0 ? rank_.other_stream() : rank_.stream;
    };
    for (std::size_t first = 0, end = 0; first < batch.size(); first = end) {
      const std::uint64_t choice = mix(plan, first);
      end = std::min(first + (choice % 4 == 0 ? 2 + (choice >> 8) % 10 : 1), batch.size());
      if (unruly && (choice >> 16) % 32 == 0) delay_one_rank(choice >> 24, stream_of(first));
      const auto make_calls = [&] {
        for (std::size_t call = first; call < end; ++call) batch.enqueue(call, stream_of(call));
      };
      if (end - first > 1) {
        grouped(make_calls);
      } else {
        make_calls();
      }
      for (std::size_t call = first; call < end; ++call) batch.overwrite_input(call, stream_of(call));
    }
  }

  Rank& rank_;
  std::uint64_t draws_ = 0;
  std::vector<const Member*> members_;
  std::deque<Batch> captured_;
  std::vector<const Graph*> graphs_;
};

TEST(Stress, EveryElementOfRandomCallsIsRight) {
  // Few blocks, so that one GPU can hold the kernels of all ranks' streams at once.
  Job(spread(), {{"NCCL_MAX_CTAS", join(32 / options().ranks)}}).run([](Rank& rank) {
    Stress stress(rank);
    for (std::uint64_t calls = 0; calls < options().calls; calls += stress.round()) restart_clock();
  });
}

// Processes that share a GPU take turns on it, so they make fewer calls.
TEST(Stress, AlsoBetweenProcesses) {
  run_as_processes(spread(), {}, [](Rank& rank) {
    Stress stress(rank);
    for (std::uint64_t calls = 0; calls < options().calls / 4; calls += stress.round()) restart_clock();
  });
}

}  // namespace
}  // namespace tutti::test
