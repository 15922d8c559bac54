// A control connection's bytes, and every message body that a rank or the rendezvous decodes from them.
#include "fuzz.hpp"
#include "transport/bootstrap/peer_table.hpp"
#include "transport/bootstrap/unique_id.hpp"

namespace tutti {
namespace {

/// However a stream is cut, the messages must be the bytes that went in.
void parse_stream(std::string_view stream, std::size_t piece) {
  FrameParser parser;
  Bytes parsed;
  for (std::size_t at = 0; at < stream.size(); at += piece) {
    parser.feed(stream.substr(at, piece));
    while (const std::optional<Message> message = parser.message()) parsed += encode_frame(*message);
    check(stream.starts_with(parsed));
  }
}

void parse_hello(std::string_view stream) {
  FrameParser parser;
  parser.feed(stream);
  if (const std::optional<ControlHello> hello = parser.hello()) check(hello->magic == ControlHello::kMagic);
}

/// The fuzzer cannot guess a checksum, so it is given the right one.
void parse_id(std::string_view input) {
  Bytes bytes = "tutti-id" + Bytes(input);
  bytes.resize(sizeof(ncclUniqueId) - sizeof(std::uint64_t));
  decode_id(from_bytes<ncclUniqueId>(bytes + to_bytes(fingerprint(bytes))));
}

}  // namespace

void fuzz(std::string_view input) {
  Reader reader(input);
  const auto choice = reader.plain<std::uint8_t>();
  const std::size_t number = choice / 8 + 1;
  const std::string_view bytes = reader.rest();
  switch (choice % 8) {
    case 0:
      return parse_stream(bytes, number);
    case 1:
      return parse_hello(bytes);
    case 2:
      return parse_id(bytes);
    case 3:
      return check(describe(decode_member(bytes), DisconnectReason::Silent).find('\n') == std::string::npos);
    case 4:
      return check(encode(decode_peer_table(bytes)).size() <= bytes.size());
    case 5:
      return check(decode_pieces(bytes, number).size() == number);
    case 6:
      return check(describe(decode_join_request(bytes).member).find('\n') == std::string::npos);
    default:
      body_of_answer({MessageKind::Refusal, Bytes(bytes)});
  }
}

}  // namespace tutti
