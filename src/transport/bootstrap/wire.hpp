// The fields of control messages. Reading checks every length against the bytes that are there before it allocates.
#pragma once
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"

namespace tutti {

/// FNV-1a. It finds accidents and tells things apart; it hides nothing.
std::uint64_t fingerprint(std::string_view bytes);

/// A longer text is cut when it is written.
inline constexpr std::size_t kMaxTextBytes = 8192;

class Writer {
 public:
  template <class Plain>
  Writer& plain(const Plain& value) {
    static_assert(std::has_unique_object_representations_v<Plain>, "padding would leak memory to peers");
    return raw(to_bytes(value));
  }
  Writer& raw(std::string_view value);
  /// With its length in front.
  Writer& bytes(std::string_view value);
  Writer& words(std::string_view value) { return bytes(value.substr(0, kMaxTextBytes)); }
  Writer& error(const Error& error);

  Bytes take() { return std::move(written_); }

 private:
  Bytes written_;
};

/// Anything malformed is an ncclRemoteError.
class Reader {
 public:
  explicit Reader(std::string_view message) : rest_(message) {}

  template <class Plain>
  Plain plain() {
    static_assert(!std::is_same_v<Plain, bool>, "not every byte is a bool");
    return from_bytes<Plain>(raw(sizeof(Plain)));
  }
  /// A value from zero to `last`.
  template <class Number>
  Number up_to(Number last) {
    const auto value = plain<Number>();
    require(value >= Number{} && value <= last);
    return value;
  }
  bool flag() { return up_to<std::uint8_t>(1) != 0; }
  std::string_view raw(std::size_t size);
  std::string_view bytes();
  /// Text for a log line: control characters become question marks.
  std::string words();
  Error error();

  std::string_view rest() const { return rest_; }
  static void require(bool well_formed);

 private:
  std::string_view rest_;
};

/// Reads what `count` calls of Writer::bytes wrote, with nothing after it.
std::vector<Bytes> decode_pieces(std::string_view bytes, std::size_t count);

}  // namespace tutti
