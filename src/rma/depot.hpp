// The receiving end of a courier's errands: the memory that peers may reach, and the letters that they have left.
#pragma once
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <span>

#include "backend/device.hpp"
#include "base/bytes.hpp"

namespace tutti {

/// Starts a request. Its payload follows, if it has one.
struct Order {
  enum class Errand : std::uint64_t { Write, Read, Store, Load, Letter };

  Errand errand;
  std::uint64_t region;
  std::uint64_t offset;
  std::uint64_t bytes;
};

/// Carries a payload between a message and any memory. It is pinned, since a copy from pageable memory can wait behind
/// the user's, and so behind a waiting kernel.
class LoadingBay {
 public:
  static constexpr std::size_t kBytes = std::size_t{1} << 20;

  /// A rank with no peers carries nothing, and takes no memory for it.
  LoadingBay(Device& device, int ranks);

  Bytes pick_up(const std::byte* from, std::size_t bytes);
  void deliver(std::byte* to, std::string_view payload);

 private:
  Device& device_;
  std::mutex mutex_;
  std::unique_ptr<Memory> memory_;
};

/// Safe to use from any thread.
class Depot {
 public:
  using Describe = std::function<std::string(int rank)>;

  Depot(Device& device, int rank, int ranks, Describe describe);

  /// Lets peers reach `memory`, under the number returned. Numbers are never reused.
  std::uint64_t admit(std::span<std::byte> memory, bool on_host);
  /// Returns once no peer is touching it.
  void dismiss(std::uint64_t region);

  Bytes answer(int from, std::string_view request);
  std::optional<Bytes> collect(int peer);

 private:
  struct Admitted {
    std::span<std::byte> memory;
    bool on_host;
    std::uint64_t allocation_id;
  };

  std::byte* locate(const Order& order) const;

  Device& device_;
  int rank_;
  Describe describe_;
  LoadingBay bay_;

  std::mutex mutex_;  // Guards all that follows.
  std::map<std::uint64_t, Admitted> admitted_;
  std::uint64_t admissions_ = 0;
  std::map<int, std::deque<Bytes>> letters_;
};

}  // namespace tutti
