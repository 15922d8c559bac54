// Puts into a peer's registered memory, as a kernel sees them.
#pragma once
#include <tutti/packet.hpp>
#include <tutti/relay.hpp>

namespace tutti {

/// Trivially copyable device handle. Offsets are in bytes. All threads of a one-dimensional block of whole warps make
/// each call together, and any number of blocks may. A call returns false if a range lies outside its memory, or if
/// the communicator stopped first.
struct Port {
  std::byte* outbox;  ///< This rank's memory, from which puts come.
  std::byte* inbox;   ///< This rank's memory, which the peer's port writes.
  std::byte* remote;  ///< The peer's inbox, for loads and stores. Null if it cannot be mapped.
  std::uint64_t outbox_bytes;
  std::uint64_t inbox_bytes;
  std::uint64_t remote_bytes;
  ProxyChannel network;  ///< Exists if the network can reach both the outbox and the peer's inbox.
  ProxyChannel courier;  ///< The staged path.
  AbortHandle watch;
  int peer;

  /// Exists unless `remote` does. It stages any memory through both hosts, in whole 8-byte words.
  TUTTI_HD const ProxyChannel& staged_path() const { return courier; }

  /// From the outbox to the peer's inbox. No later signal to the peer overtakes it.
  TUTTI_HD bool put(std::uint64_t target, std::uint64_t source, std::uint64_t bytes) const {
    if (!fits(target, bytes, remote_bytes) || !fits(source, bytes, outbox_bytes)) return false;
    Block::sync();
    if (remote == nullptr) return Block::all(Block::thread() != 0 || send(target, source, bytes));
    copy_rows(remote + target, outbox + source, static_cast<std::int64_t>(bytes), Block::warp(), Block::warps());
    Block::sync();
    return true;
  }

  /// Waits until the sources of earlier puts may be overwritten.
  TUTTI_HD bool flush() const {
    return Block::all(Block::thread() != 0 || !network.exists() || network.complete({}, watch, peer));
  }

  /// The room that `bytes` of data take as packets.
  TUTTI_HD static constexpr std::uint64_t packet_bytes(std::uint64_t bytes) {
    return divide_up(bytes, LLFormat::kPayloadBytes) * LLFormat::kWireBytes;
  }

  /// Sends data that announces its own arrival, to a multiple of 128 in the peer's inbox. `flag` must differ from the
  /// last one used there, and the peer must have read that one's packets. Without `remote`, the packets are built at
  /// the same offset of the outbox.
  TUTTI_HD bool put_packets(std::uint64_t target, const void* data, std::uint64_t bytes, std::uint32_t flag) const {
    if (!has_room(target, bytes, remote_bytes) || (remote == nullptr && !has_room(target, bytes, outbox_bytes)))
      return false;
    std::byte* const slots = (remote != nullptr ? remote : outbox) + target;
    Block::sync();
    for (std::uint64_t at = Block::warp() * kRowBytes; at < bytes; at += Block::warps() * kRowBytes) {
      Row row;
      rows_of(data, at, bytes).load(row);
      LLFormat::write(slots + packet_bytes(at), row, flag);
    }
    Block::sync();
    return remote != nullptr || Block::all(Block::thread() != 0 || stage(target, target, packet_bytes(bytes)));
  }

  /// Waits for what the peer's put_packets sent to `source` in the inbox, and unpacks it.
  TUTTI_HD bool get_packets(void* data, std::uint64_t source, std::uint64_t bytes, std::uint32_t flag) const {
    if (!has_room(source, bytes, inbox_bytes)) return false;
    bool going = true;
    for (std::uint64_t at = Block::warp() * kRowBytes; going && at < bytes; at += Block::warps() * kRowBytes) {
      Row row;
      SpinWait spin;
      while (going && !Warp::all(LLFormat::fetch(row, inbox + source + packet_bytes(at), flag)))
        going = Warp::all(spin.keep_waiting(watch, peer));
      if (going) rows_of(data, at, bytes).store(row);
    }
    return Block::all(going);
  }

 private:
  TUTTI_HD static bool fits(std::uint64_t offset, std::uint64_t bytes, std::uint64_t size) {
    return offset <= size && bytes <= size - offset;
  }

  TUTTI_HD static bool has_room(std::uint64_t offset, std::uint64_t bytes, std::uint64_t size) {
    return offset % 128 == 0 && bytes <= size && fits(offset, packet_bytes(bytes), size);
  }

  TUTTI_HD static Rows<SimpleFormat> rows_of(const void* data, std::uint64_t at, std::uint64_t bytes) {
    return {static_cast<const std::byte*>(data) + at, static_cast<std::int64_t>(bytes - at)};
  }

  TUTTI_HD bool send(std::uint64_t target, std::uint64_t source, std::uint64_t bytes) const {
    if (bytes == 0) return true;
    if (!network.exists()) return stage(target, source, bytes);
    return network.start({.source = source, .target = target, .bytes = bytes}, watch, peer);
  }

  /// Signals travel another way, so this returns only once the data has landed.
  TUTTI_HD bool stage(std::uint64_t target, std::uint64_t source, std::uint64_t bytes) const {
    const auto address = reinterpret_cast<std::uintptr_t>(outbox + source);
    return staged_path().complete({.source = address, .target = target, .bytes = bytes}, watch, peer);
  }
};

}  // namespace tutti
