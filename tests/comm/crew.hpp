// Ranks as threads, each with an Engine whose insides a test can reach. They run on the backend that the library
// would pick, and on a GPU they all share it.
#pragma once
#include "../bootstrap/expectations.hpp"
#include "comm/engine.hpp"

namespace tutti::test {

struct Rank {
  /// Of the input, and of the output that follows it.
  static constexpr std::size_t kBufferBytes = 1 << 20;

  int number = 0;
  Settings settings;
  std::shared_ptr<Device> device;
  std::shared_ptr<Fault> fault = std::make_shared<Fault>();
  cudaStream_t stream = nullptr;
  std::unique_ptr<Memory> buffers;
  std::shared_ptr<Engine> engine;  ///< Null if init failed.
  std::string init_error;

  Resources& resources() const { return engine->resources(); }

  /// Fills [start, end) of any memory with copies of `pattern`.
  void fill(const void* start, const void* end, const std::vector<std::uint64_t>& pattern) const;
  std::uint64_t read(const void* word) const;
};

/// A call on 32-bit words. Kind::Send stands for each rank sending to the next. Rank 0 is the root.
struct Exercise {
  Kind kind = Kind::AllReduce;
  std::size_t words = 17;
  Op op = Op::Sum;
};

class Crew {
 public:
  /// `adjust` may change each rank's settings and device before the ranks meet.
  Crew(int size, const std::function<void(Rank&)>& adjust);

  std::vector<Rank> ranks;

  testing::AssertionResult has_met() const;

  /// Makes one rank's call, with an input that no earlier call had, and says whether its result is right.
  testing::AssertionResult call(int rank, const Exercise& exercise);
  /// All ranks make the call. The `early` one has a start, so that it would take whatever lay in its inbox.
  testing::AssertionResult run(const Exercise& exercise, int early = 0);

 private:
  std::uint32_t expected(int rank, const Exercise& exercise, std::size_t index) const;

  std::vector<std::uint32_t> calls_;  // By rank.
};

}  // namespace tutti::test
