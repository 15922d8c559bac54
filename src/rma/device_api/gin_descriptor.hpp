// Decodes what a kernel writes into a slot of a GIN queue.
#pragma once
#include "base/bytes.hpp"
#include "rma/device_api/abi.hpp"

namespace tutti {

struct GinDescriptor {
  /// The bits of `operation`.
  enum Flag : std::uint16_t {
    kPut = 1,
    kInline = 2,
    kCounter = 4,
    kSignalIncrement = 8,
    kSignalAdd = 16,
    kWindowSignal = 32,  ///< Of a word at `source`, which is the peer's.
    kGet = 64,           ///< `source` is the peer's.
    kFlush = 128,
  };

  struct Address {
    std::uint64_t window;
    std::uint64_t offset;
  };

  /// How many of a slot's words the kernel writes, given the first. From version 3 it leaves out the padding.
  static std::size_t words_after(std::uint64_t first) {
    return bits(first, 1, 4) >= 3 ? 8 : nccl_abi::GinSlot().size();
  }

  /// Fields that `operation` does not use hold anything.
  explicit GinDescriptor(const nccl_abi::GinSlot& words)
      : operation(static_cast<std::uint16_t>(bits(words[7], 8, 16))),
        bytes(words[0] >> 7),
        source{words[2] >> 1, words[1] >> 1},
        target{words[4] >> 1, words[3] >> 1},
        inline_value(bits(words[1], 8, 48) | bits(words[2], 8, 16) << 48),
        counter(bits(words[5], 1, 23)),
        signal(bits(words[5], 24, 24)),
        signal_value(bits(words[5], 48, 16) | bits(words[6], 8, 48) << 16) {}

  bool has(unsigned flags) const { return (operation & flags) != 0; }

  std::uint16_t operation;
  std::uint64_t bytes;
  Address source;
  Address target;
  std::uint64_t inline_value;
  std::uint64_t counter;
  std::uint64_t signal;
  std::uint64_t signal_value;
};

}  // namespace tutti
