// The other things that a program does with its GPU.
#pragma once
#include "harness/device.hpp"

namespace tutti::test {

/// Loads the kernels below, which could otherwise wait for a call in flight.
void load_neighbours();

/// Doubles `count` numbers, on far more blocks than the GPU holds, as a programmatic dependent of the last kernel.
void double_as_dependent(int* values, int count, cudaStream_t stream);

void spin(std::chrono::milliseconds time, cudaStream_t stream);

/// Holds all but one of the GPU's multiprocessors for as long as it lives, or all but half of one.
class Hog {
 public:
  explicit Hog(bool leaves_half);
  Hog(const Hog&) = delete;
  Hog& operator=(const Hog&) = delete;
  ~Hog();

 private:
  int* words_ = nullptr;  // In host memory: whether to stop, then how many blocks have started.
  cudaStream_t streams_[2]{};
};

/// A graph that runs what `calls` enqueues `times` times, as the body of a conditional node.
Graph capture_in_loop(cudaStream_t stream, int times, const Action& calls);

}  // namespace tutti::test
