// The TCP data stream: a Frame, its payload, the next Frame, and so on.
#pragma once
#include <span>
#include <tutti/proxy_queue.hpp>

#include "transport/net/regions.hpp"

namespace tutti {

struct Frame {
  RegionId target_region = 0;
  RegionId signal_region = 0;
  std::uint64_t target = 0;
  std::uint64_t bytes = 0;  ///< Limited by the target region. Nothing is allocated for it.
  std::uint64_t signal = Request::kNoSignal;
  std::uint64_t value = 0;
};

/// Applies a stream, cut into pieces anywhere, to the registered memory. A frame that reaches outside that memory is an
/// Error, and what is meant for a deregistered region is dropped.
class FrameReader {
 public:
  explicit FrameReader(const Regions& regions) : regions_(regions) {}

  /// Where the stream's next bytes belong, so that they can be received there without a copy. May be empty.
  std::span<std::byte> destination() const;

  /// The first `bytes` of destination() have been filled.
  void landed(std::size_t bytes);

  void consume(std::span<const std::byte> stream);

  std::uint64_t frames_applied() const { return frames_applied_; }

 private:
  bool in_payload() const { return header_bytes_ == sizeof frame_; }
  std::size_t consume_header(std::span<const std::byte> stream);
  std::size_t consume_payload(std::span<const std::byte> stream);

  const Regions& regions_;
  Frame frame_;  // In a payload, `target` and `bytes` describe the part that is still to come.
  std::size_t header_bytes_ = 0;
  std::uint64_t frames_applied_ = 0;
};

}  // namespace tutti
