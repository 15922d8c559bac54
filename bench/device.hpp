// Where one rank's buffers live, and how its work is timed: a stream on a GPU, or the CPU.
#pragma once
#include <nccl.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "bench/pattern.hpp"

namespace tutti::bench {

inline constexpr int kTimedBatches = 7;

using Buffer = std::shared_ptr<std::byte>;

/// Queues one replay of a captured graph, which lives as long as the function does.
using Graph = std::function<void()>;

/// Any thread may use it, one at a time, after make_current().
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual std::string model() const = 0;
  virtual void make_current() {}
  virtual cudaStream_t stream() const { return nullptr; }
  virtual Buffer allocate(std::size_t bytes) = 0;

  /// These two return when they are done.
  virtual void fill(std::byte* elements, std::size_t count, const Pattern& pattern) = 0;
  virtual std::size_t count_wrong(const std::byte* elements, std::size_t count, const Pattern& expected) = 0;

  /// Notes when the work queued so far ends. `index` is from 0 to kTimedBatches.
  virtual void mark(int index) = 0;
  virtual void wait() {}
  /// From mark `index` to the next, after wait().
  virtual double microseconds_after(int index) const = 0;
};

class Gpu : public Device {
 public:
  virtual void begin_capture() = 0;
  /// Gives an empty Graph if the capture was spoilt.
  virtual Graph end_capture() = 0;

  virtual int multiprocessors() const = 0;
  /// By every process.
  virtual std::size_t bytes_in_use() const = 0;
  virtual void queue_copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  virtual void queue_empty_kernel() = 0;
};

std::unique_ptr<Device> open_host();

/// 0 without a driver, or if this program was built without CUDA.
int gpu_count();
std::unique_ptr<Gpu> open_gpu(int ordinal);

}  // namespace tutti::bench
