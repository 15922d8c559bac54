// What flows on a control connection: the connecting side's hello, then messages both ways.
// The hello, the header and a Refusal keep their layout in every release, so that a version mismatch can be told.
#pragma once
#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/descriptor.hpp"
#include "transport/bootstrap/wire.hpp"

namespace tutti {

inline constexpr std::size_t kMaxMessageBytes = std::size_t{256} << 20;
inline constexpr int kMaxRanks = 1 << 20;

struct Secret {
  std::array<std::uint64_t, 2> words{};

  static Secret random();
  /// Takes the same time wherever the two differ.
  bool operator==(const Secret& other) const {
    return ((words[0] ^ other.words[0]) | (words[1] ^ other.words[1])) == 0;
  }
};

struct ControlHello {
  static constexpr std::array<char, 12> kMagic{"tutti-ctrl\n"};

  std::array<char, 12> magic = kMagic;
  std::int32_t from = 0;  ///< The connecting rank.
  Secret secret;
};

enum class MessageKind : std::uint8_t {
  Answer,
  Refusal,    ///< An Error in the place of an Answer.
  Join,       ///< To the root: a JoinRequest. The Answer is the PeerTable.
  Redirect,   ///< From the root: the Member at which to wait for that Answer.
  RelayLost,  ///< To the root: that member has left.
  Request,
  LookUp,
  Attach,  ///< The rest belong to GatherTree.
  Gathered,
  Failed,  ///< One round.
  Lost,    ///< A round and all later ones.
  Routed,  ///< Belongs to Overlay.
  Resume,  ///< The rest belong to Sessions.
  Welcome,
  Numbered,
  Goodbye,
};

struct Message {
  MessageKind kind = MessageKind::Answer;
  Bytes body;
  /// Crosses local connections only. On arrival it points to an empty Descriptor if the process had no room for it.
  std::shared_ptr<Descriptor> descriptor;
};

Message refusal(const Error& error);
/// Throws the Error of a Refusal, and returns the body of an Answer.
Bytes body_of_answer(Message message);

/// A body over kMaxMessageBytes is an ncclInvalidArgument.
void check_message_size(std::size_t bytes);

/// The header and body.
Bytes encode_frame(const Message& message);

/// Cuts a stream into messages. It holds only bytes that have arrived, whatever length a header claims.
/// Anything malformed is an ncclRemoteError.
class FrameParser {
 public:
  void feed(std::string_view arrived);
  /// The accepting side takes this first.
  std::optional<ControlHello> hello();
  std::optional<Message> message();

 private:
  std::string_view unread() const { return std::string_view(buffer_).substr(consumed_); }
  void consume(std::size_t size);

  Bytes buffer_;
  std::size_t consumed_ = 0;
};

}  // namespace tutti
