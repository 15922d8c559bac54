// The target's end of staged RMA: the memory that peers may reach, and the messages that they have sent.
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
struct StagedRmaHeader {
  enum class Opcode : std::uint64_t { Write, Read, Store, Load, Message };

  Opcode opcode;
  std::uint64_t region;
  std::uint64_t offset;
  std::uint64_t bytes;
};

/// In whole words where it can, since a kernel may be polling packets at `to`. `from` is pinned.
void copy_to_target(Device& device, std::byte* to, const std::byte* from, std::size_t bytes);

/// Carries a payload between a message and any memory. It is pinned, since a copy from pageable memory can wait behind
/// the user's, and so behind a waiting kernel.
class BounceBuffer {
 public:
  static constexpr std::size_t kBytes = std::size_t{1} << 20;

  /// A rank with no peers carries nothing, and takes no memory for it.
  BounceBuffer(Device& device, int ranks);

  Bytes read(const std::byte* from, std::size_t bytes);
  void write(std::byte* to, std::string_view payload);

 private:
  Device& device_;
  std::mutex mutex_;
  std::unique_ptr<Memory> memory_;
};

/// Safe to use from any thread.
class StagedRmaServer {
 public:
  using Describe = std::function<std::string(int rank)>;

  StagedRmaServer(Device& device, int rank, int ranks, Describe describe);

  /// Lets peers reach `memory`, under a number that is never reused.
  void register_region(std::uint64_t region, std::span<std::byte> memory, bool on_host);
  /// Returns once no peer is touching it.
  void deregister_region(std::uint64_t region);

  /// Runs `use` on a range of registered memory, which stays registered meanwhile. Throws if there is no such range.
  using Use = std::function<void(std::byte* at, bool on_host)>;
  void access(std::uint64_t region, std::uint64_t offset, std::uint64_t bytes, const Use& use);
  /// The same, but it does nothing if the region has been deregistered.
  void access_if_registered(std::uint64_t region, std::uint64_t offset, std::uint64_t bytes, const Use& use);
  /// The same, but it returns false if the region has been deregistered or freed.
  bool try_access(std::uint64_t region, std::uint64_t offset, std::uint64_t bytes, const Use& use);
  [[noreturn]] void fail_as_gone(int owner) const;

  Bytes answer(int from, std::string_view request);
  std::optional<Bytes> take_message(int peer);

 private:
  struct Registration {
    std::span<std::byte> memory;
    bool on_host;
    std::uint64_t allocation_id;
  };

  struct Located {
    std::byte* at;
    bool on_host;
  };
  /// Null if it has been deregistered or freed.
  const Registration* find(std::uint64_t region) const;
  Located locate(std::uint64_t region, std::uint64_t offset, std::uint64_t bytes) const;

  Device& device_;
  int rank_;
  Describe describe_;
  BounceBuffer bounce_buffer_;

  std::mutex mutex_;  // Guards all that follows.
  std::map<std::uint64_t, Registration> registrations_;
  std::map<int, std::deque<Bytes>> messages_;
};

}  // namespace tutti
