// The little that a test needs of a GPU, and the same on the CPU, so that one test serves both backends.
#pragma once
#include <nccl.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>

namespace tutti::test {

/// Streams beyond the GPU's 32 hardware queues would share one, and a rank would wait behind a peer that waits for it.
inline constexpr int kStreams = 24;

/// On the host backend, all but Library are the same.
enum class MemoryKind {
  Plain,    ///< cudaMalloc
  Library,  ///< ncclMemAlloc
  Pooled,   ///< cudaMallocAsync
  Mapped,   ///< cuMemMap, with a handle for each half
  Managed,  ///< cudaMallocManaged
  Pinned,   ///< cudaHostAlloc
};

struct Memory {
  std::shared_ptr<std::byte> data;
  /// Mapped memory only: puts new pages, with undefined contents, behind the same addresses.
  std::function<void()> remap;
};

/// A CUDA graph. On the host backend, launching it makes the calls again.
struct Graph {
  std::function<void(cudaStream_t)> launch;
  int kernels = 0;
  int most_blocks = 0;
};

using Action = std::function<void()>;

/// Allocating and freeing can wait for every kernel on the GPU, so a running rank uses Rank::allocate and
/// Rank::capture.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual bool is_gpu() const { return false; }

  /// Of the GPUs that this process sees, each thread has selected one. Streams and memory belong to that one.
  virtual int count() const { return 1; }
  virtual int selected() const { return 0; }
  virtual void select(int /*gpu*/) {}

  virtual cudaStream_t stream(int /*index*/) const { return nullptr; }
  virtual Memory allocate(std::size_t bytes, MemoryKind kind);
  /// Bytes in use on our GPUs, by anyone. On the host, of shared memory that this process has touched.
  virtual std::size_t used() const;

  /// Waits for `stream`, copies, and waits again.
  virtual void copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream);
  virtual void wait(cudaStream_t /*stream*/) {}

  // These are enqueued.
  virtual void fill(void* to, std::byte value, std::size_t bytes, cudaStream_t stream);
  virtual void delay(std::chrono::microseconds time, cudaStream_t stream);

  /// Captures what `calls` enqueues, in global mode. `meet` must wait for the other threads that are capturing.
  virtual Graph capture(cudaStream_t stream, const Action& calls, const Action& meet);
};

/// The GPU, unless there is none or TUTTI_BACKEND is host.
Device& device();
inline bool on_gpu() { return device().is_gpu(); }

/// Ranks are dealt over all GPUs in turn.
inline int gpu_for(int rank) { return rank % device().count(); }

/// Selects a GPU for this thread while it lives.
class Selection {
 public:
  explicit Selection(int gpu) { device().select(gpu); }
  Selection(const Selection&) = delete;
  Selection& operator=(const Selection&) = delete;
  ~Selection() { device().select(before_); }

 private:
  int before_ = device().selected();
};

/// Null without a GPU. Defined only in builds with the CUDA toolkit.
std::unique_ptr<Device> open_gpu();

}  // namespace tutti::test
