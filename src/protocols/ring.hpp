// Sends and receives go through a ring for each pair of ranks, direction and channel. A channel is a warp. Positions
// count rows from the communicator's start, and the receiver returns its position as credit.
#pragma once
#include <tutti/packet.hpp>

#include "protocols/call.hpp"
#include "protocols/connector.hpp"

namespace tutti {

/// What both ends of a pair agree on.
struct RingShape {
  /// A ring holds this many whole pieces, and credit is returned once for each.
  static constexpr int kPieces = 4;
  /// Line packets stay in registers between memory and the ring.
  static constexpr int kLinePieceRows = 8;
  /// For each channel: rows delivered, then rows consumed.
  static constexpr int kSemaphoresPerChannel = 2;

  std::uint16_t channels = 1;
  std::uint16_t piece_rows = 1;  ///< At most; a power of two. Piece i of a message travels on channel i % channels.
  bool lines = false;            ///< Line packets, else plain rows behind a semaphore.

  TUTTI_HD int rows() const { return kPieces * piece_rows; }
  TUTTI_HD int payload_bytes() const { return lines ? LinePackets::kPayloadBytes : PlainRows::kPayloadBytes; }
  /// Line packets cost little more in small pieces, so a short message is spread over some of the channels.
  TUTTI_HD int piece_bytes(std::int64_t message_bytes) const {
    const std::int64_t rows =
        lines ? divide_up(message_bytes, payload_bytes() * divide_up(+channels, kMaxPeers)) : piece_rows;
    return static_cast<int>(greater<std::int64_t>(lesser<std::int64_t>(rows, piece_rows), 1)) * payload_bytes();
  }
  TUTTI_HD std::size_t box_bytes() const { return std::size_t{channels} * rows() * kRowBytes; }
};

/// One channel's end of a ring. Nothing here waits: a move that cannot be made yet returns false. Making one touches no
/// memory, since a graph may be replayed after the rings are gone.
class RingEnd {
 public:
  TUTTI_HD std::uint64_t position() const { return position_; }

 protected:
  TUTTI_HD RingEnd(int channel, std::uint64_t position) : channel_(channel), position_(position) {}

  TUTTI_HD int delivered() const { return channel_ * RingShape::kSemaphoresPerChannel; }
  TUTTI_HD int consumed() const { return delivered() + 1; }
  TUTTI_HD int first_row(int piece_rows) const {
    return static_cast<int>(position_) & (RingShape::kPieces * piece_rows - 1);
  }

  /// How much of `bytes` fits in one move, which never wraps round the ring. Both ends get the same answer.
  TUTTI_HD int fit(int bytes, int piece_rows, int payload_bytes) const {
    return lesser(bytes, (RingShape::kPieces * piece_rows - first_row(piece_rows)) * payload_bytes);
  }

  /// The position that the receiver must have reached before `rows` more can be written.
  TUTTI_HD std::int64_t room_needed(int rows, int piece_rows) const {
    return static_cast<std::int64_t>(position_) + rows - RingShape::kPieces * piece_rows;
  }

  /// Returns whether that has freed a piece, so that credit is due.
  TUTTI_HD bool advance(int rows, int piece_rows) {
    const bool frees_a_piece = (static_cast<int>(position_) & (piece_rows - 1)) + rows >= piece_rows;
    position_ += rows;
    return frees_a_piece;
  }

  /// An empty message takes a row too.
  TUTTI_HD static int rows_for(int bytes, int payload_bytes) { return greater(1, divide_up(bytes, payload_bytes)); }

  int channel_;
  std::uint64_t position_;
};

/// Plain rows behind a semaphore, over any link.
class PlainRing : public RingEnd {
 public:
  TUTTI_HD PlainRing(const Connector& connector, RingShape shape, int channel, std::uint64_t position,
                     ProxyQueue::Ticket ticket, const ProxyQueue& queue, const AbortHandle& watch)
      : RingEnd(channel, position),
        connector_(connector),
        queue_(queue),
        watch_(watch),
        piece_rows_(shape.piece_rows),
        ticket_(ticket) {}

  TUTTI_HD int fit(int bytes) const { return RingEnd::fit(bytes, piece_rows_, kRowBytes); }

  /// The last request that went to the proxy, if any did.
  TUTTI_HD ProxyQueue::Ticket memo() const { return ticket_; }

  TUTTI_HD bool try_send(const std::byte* data, int bytes) {
    const int rows = rows_for(bytes, kRowBytes);
    if (!Warp::all(connector_.reached(consumed(), greater<std::int64_t>(room_needed(rows, piece_rows_), 0))))
      return false;
    copy_rows(connector_.outbox + offset(), data, bytes, 0, 1);
    post({offset(), static_cast<std::uint64_t>(bytes), delivered(), position_ + rows});
    advance(rows, piece_rows_);
    return true;
  }

  TUTTI_HD bool try_receive(std::byte* data, int bytes) {
    const int rows = rows_for(bytes, kRowBytes);
    if (!Warp::all(connector_.reached(delivered(), position_ + rows))) return false;
    copy_rows(data, connector_.inbox + offset(), bytes, 0, 1);
    if (advance(rows, piece_rows_)) post({.semaphore = consumed(), .value = position_});
    return true;
  }

 private:
  TUTTI_HD std::uint64_t offset() const {
    return std::uint64_t(channel_ * RingShape::kPieces * piece_rows_ + first_row(piece_rows_)) * kRowBytes;
  }

  TUTTI_HD void post(const Connector::Put& put) {
    Warp::sync();
    ticket_ = Warp::broadcast(Warp::thread() == 0 ? connector_.post(put, queue_, watch_) : 0);
  }

  const Connector& connector_;
  const ProxyQueue& queue_;
  const AbortHandle& watch_;
  int piece_rows_;
  ProxyQueue::Ticket ticket_;
};

/// Line packets, flagged with the position at which their move starts.
class LineRing : public RingEnd {
 public:
  TUTTI_HD LineRing(const Connector& connector, bool sends, int channel, std::uint64_t position, std::uint64_t credit)
      : RingEnd(channel, position),
        box_((sends ? connector.outbox : const_cast<std::byte*>(connector.inbox)) +
             channel * RingShape::kPieces * kPieceRows * kRowBytes),
        credit_word_((sends ? const_cast<std::uint64_t*>(connector.semaphores) : connector.signals) + consumed()),
        credit_(static_cast<std::int64_t>(credit)) {}

  TUTTI_HD int fit(int bytes) const { return RingEnd::fit(bytes, kPieceRows, kPayload); }
  TUTTI_HD std::uint64_t memo() const { return credit_; }

  TUTTI_HD bool try_send(const std::byte* data, int bytes) {
    const int rows = rows_for(bytes, kPayload);
    if (!Warp::all(credit_ >= room_needed(rows, kPieceRows))) {
      credit_ = load_credit();
      return false;
    }
    Row held[kPieceRows]{};
    Rows<LinePackets>(data, bytes).load(held);
    credit_ = load_credit();  // For the next move, while these loads are in flight anyway.
    std::byte* const slot = box_ + first_row(kPieceRows) * kRowBytes;
    Warp::sync();
    each_row(rows, [&](int i) { LinePackets::write(slot + i * kRowBytes, held[i], position_ + 1); });
    advance(rows, kPieceRows);
    return true;
  }

  TUTTI_HD bool try_receive(std::byte* data, int bytes) {
    const int rows = rows_for(bytes, kPayload);
    const std::byte* const slot = box_ + first_row(kPieceRows) * kRowBytes;
    Row held[kPieceRows]{};
    Poll<LinePackets> poll(position_ + 1);
    each_row(rows, [&](int i) { poll.fetch(held[i], slot + i * kRowBytes); });
    each_row(rows, [&](int i) { poll.inspect(held[i]); });
    if (!poll.is_complete()) return false;
    if (advance(rows, kPieceRows)) store_ordered(credit_word_, position_);
    Rows<LinePackets>(data, bytes).store(held);
    return true;
  }

 private:
  static constexpr int kPieceRows = RingShape::kLinePieceRows;
  static constexpr int kPayload = LinePackets::kPayloadBytes;

  TUTTI_HD std::int64_t load_credit() const { return static_cast<std::int64_t>(load_ordered(credit_word_)); }

  template <class Visit>
  TUTTI_HD static void each_row(int rows, const Visit& visit) {
    TUTTI_UNROLL
    for (int i = 0; i < kPieceRows; ++i)
      if (i < rows) visit(i);
  }

  std::byte* box_;
  std::uint64_t* credit_word_;
  std::int64_t credit_;
};

}  // namespace tutti
