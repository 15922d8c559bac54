#include "transport/net/tcp/frame.hpp"

#include <algorithm>
#include <cstring>

namespace tutti {

std::span<std::byte> FrameReader::destination() const {
  std::byte* const data = in_payload() ? regions_.locate(frame_.target_region, frame_.target, frame_.bytes) : nullptr;
  return {data, data != nullptr && !regions_.is_on_gpu(frame_.target_region) ? frame_.bytes : 0};
}

void FrameReader::landed(std::size_t bytes) {
  frame_.target += bytes;
  frame_.bytes -= bytes;
  if (!in_payload() || frame_.bytes != 0) return;
  header_bytes_ = 0;
  if (frame_.signal != Request::kNoSignal) regions_.signal(frame_.signal_region, frame_.signal, frame_.value);
  ++frames_applied_;
}

void FrameReader::consume(std::span<const std::byte> stream) {
  while (!stream.empty()) stream = stream.subspan(in_payload() ? consume_payload(stream) : consume_header(stream));
}

std::size_t FrameReader::consume_header(std::span<const std::byte> stream) {
  const std::size_t bytes = std::min(stream.size(), sizeof frame_ - header_bytes_);
  std::memcpy(reinterpret_cast<std::byte*>(&frame_) + header_bytes_, stream.data(), bytes);
  header_bytes_ += bytes;
  landed(0);  // A frame without a payload is complete now.
  return bytes;
}

std::size_t FrameReader::consume_payload(std::span<const std::byte> stream) {
  const std::size_t bytes = std::min<std::uint64_t>(stream.size(), frame_.bytes);
  regions_.locate(frame_.target_region, frame_.target, frame_.bytes);  // All of it must fit before any is written.
  regions_.write(frame_.target_region, frame_.target, stream.first(bytes));
  landed(bytes);
  return bytes;
}

}  // namespace tutti
