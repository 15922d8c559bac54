#include "transport/bootstrap/wire.hpp"

#include <algorithm>

namespace tutti {

std::uint64_t fingerprint(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

Writer& Writer::raw(std::string_view value) {
  written_ += value;
  return *this;
}

Writer& Writer::bytes(std::string_view value) { return plain(static_cast<std::uint32_t>(value.size())).raw(value); }

Writer& Writer::error(const Error& error) { return plain(static_cast<std::uint8_t>(error.code())).words(error.what()); }

void Reader::require(bool well_formed) {
  if (!well_formed) fail(ncclRemoteError, "a peer sent a malformed control message");
}

std::string_view Reader::raw(std::size_t size) {
  require(size <= rest_.size());
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

std::string_view Reader::bytes() { return raw(plain<std::uint32_t>()); }

std::string Reader::words() {
  std::string taken(raw(up_to<std::uint32_t>(kMaxTextBytes)));
  std::ranges::replace_if(
      taken, [](unsigned char each) { return each < ' ' || each == 0x7f; }, '?');
  return taken;
}

Error Reader::error() {
  const auto code = plain<std::uint8_t>();
  // Some clients cannot name a code above ncclRemoteError.
  const bool is_failure = code > ncclSuccess && code <= ncclRemoteError;
  return {is_failure ? static_cast<ncclResult_t>(code) : ncclRemoteError, words()};
}

std::vector<Bytes> decode_pieces(std::string_view bytes, std::size_t count) {
  Reader reader(bytes);
  std::vector<Bytes> pieces;
  while (pieces.size() < count) pieces.emplace_back(reader.bytes());
  Reader::require(reader.rest().empty());
  return pieces;
}

}  // namespace tutti
