// A FIFO in host memory, for one pair's large messages in one direction. Each end may drive it by a kernel or by the
// copy engines, whatever the other does.
//
// A graph repeats a stream's waits and writes exactly, so nothing is counted from one message to the next. Each starts
// at slot 0, and the two ends hand each slot back and forth with flags.
#pragma once
#include "protocols/call.hpp"

namespace tutti {

struct alignas(4096) Fifo {
  static constexpr int kSlots = 2;
  static constexpr int kSlotBytes = 2 << 20;

  /// A kernel's warps do not wait for each other, so each has flags of its own, and every kChannels-th stripe of a
  /// slot. That share must not depend on the message, since one warp may be a message ahead of another.
  static constexpr int kChannels = 16;
  static constexpr int kStripeBytes = 16 << 10;

  /// A flag is a byte, so that a stream serves several with one wait or write. They fill the low half of a word. As in
  /// StreamBarrier, the host sets the high half to end a stream's wait.
  static constexpr int kFlagsInAWord = 4;
  static constexpr std::uint32_t kAllFlags = 0x01010101;

  struct alignas(128) End {
    /// A flag is set while it is this end's turn: the slot is empty for the sender, or full for the receiver.
    std::uint64_t turns[kSlots][kChannels / kFlagsInAWord];
    /// The low half is 1 while the engines are in a message. The high half is set before any wait ends early, and
    /// from then on the low half is never cleared.
    std::uint64_t state;
    /// One more than the slot that the stream is at, or zero. For this end's watchdog.
    std::uint64_t awaited;

    TUTTI_HD bool has_stopped() const { return load_acquire(&state) >> 32 != 0; }
    /// Whether its engines may have copied or signalled out of turn. An end that stops between messages spoils none.
    TUTTI_HD bool is_spoiled() const { return load_acquire(&state) == (std::uint64_t{1} << 32 | 1); }
  };

  TUTTI_HD static int slot_for(std::int64_t offset, std::int64_t tile_bytes) {
    return static_cast<int>(offset / tile_bytes % kSlots);
  }
  TUTTI_HD End& end(bool sends) { return ends[sends ? 0 : 1]; }

  std::byte slots[kSlots][kSlotBytes];
  End ends[2];
};

/// Sets one byte of a word. What this thread has read and written before comes before it, and before any later acquire.
TUTTI_HD void store_flag(std::uint64_t& word, int byte, bool value) {
  std::uint8_t* const flag = reinterpret_cast<std::uint8_t*>(&word) + byte;
#ifdef __CUDA_ARCH__
  asm volatile("fence.acq_rel.sys; st.relaxed.sys.global.u8 [%0], %1;" ::"l"(flag), "r"(value ? 1U : 0U) : "memory");
#else
  __atomic_store_n(flag, value ? 1 : 0, __ATOMIC_SEQ_CST);
#endif
}

/// One warp's part of a kernel's end. Nothing here waits: a move that cannot be made yet returns false.
class FifoChannel {
 public:
  TUTTI_HD FifoChannel(Fifo& fifo, bool sends, int channel) : fifo_(fifo), sends_(sends), channel_(channel) {}

  /// Moves this channel's stripes of the tile at `offset`. It takes its turn even if the tile is too short to have any.
  TUTTI_HD bool try_move(std::byte* message, std::int64_t message_bytes, int tile_bytes, std::int64_t offset) const {
    const int slot = Fifo::slot_for(offset, tile_bytes), byte = channel_ % Fifo::kFlagsInAWord;
    const auto bytes = static_cast<int>(lesser<std::int64_t>(tile_bytes, message_bytes - offset));
    if (!Warp::all((load_acquire(&turns(sends_, slot)) >> 8 * byte & 1) != 0)) return false;
    for (int at = channel_ * Fifo::kStripeBytes; at < bytes; at += Fifo::kChannels * Fifo::kStripeBytes) {
      std::byte *const ours = message + offset + at, *const shared = fifo_.slots[slot] + at;
      copy_rows(sends_ ? shared : ours, sends_ ? ours : shared, lesser(+Fifo::kStripeBytes, bytes - at), 0, 1);
    }
    Warp::sync();
    if (Warp::thread() == 0) {
      store_flag(turns(sends_, slot), byte, false);
      store_flag(turns(!sends_, slot), byte, true);
    }
    Warp::sync();
    return true;
  }

  /// Whether the moves so far can be trusted.
  TUTTI_HD bool peer_is_sound() const { return Warp::all(!fifo_.end(!sends_).is_spoiled()); }

 private:
  TUTTI_HD std::uint64_t& turns(bool of_sender, int slot) const {
    return fifo_.end(of_sender).turns[slot][channel_ / Fifo::kFlagsInAWord];
  }

  Fifo& fifo_;
  bool sends_;
  int channel_;
};

}  // namespace tutti
