// A plugin's messages are two-sided, so the receiver must learn where a put goes before it can take the payload. A link
// therefore has two of the plugin's connections:
//
//   frames     [frame][frame + small payload][frame] ...   a batch is one message, into a receive posted in advance
//   payloads   each other put, straight from and to the registered memory, in the order of their frames
#pragma once
#include <array>
#include <tutti/proxy_queue.hpp>

#include "transport/net/regions.hpp"

namespace tutti {

struct PluginFrame {
  RegionId target_region = 0;
  RegionId signal_region = 0;
  std::uint64_t target = 0;
  std::uint32_t bytes = 0;
  std::uint32_t carries_payload = 0;  ///< It follows the frame, which saves asking the receiver to post a receive.
  std::uint64_t signal = Request::kNoSignal;
  std::uint64_t value = 0;
};

inline constexpr std::size_t kLargestCarriedPayload = 4096;
/// Batches in flight.
inline constexpr std::size_t kFrameSlots = 8;
/// Payloads in flight. Plugins allow a connection 32 requests.
inline constexpr std::size_t kMostPayloads = 24;

/// Whole pages, which some plugins need of what they register.
struct alignas(4096) FrameSlots {
  std::array<std::array<std::byte, 2 * kLargestCarriedPayload>, kFrameSlots> slots;
};

}  // namespace tutti
