#include "status/ras_protocol.hpp"

#include "base/settings_table.hpp"
#include "base/text.hpp"

namespace tutti {

std::string RasConversation::feed(std::string_view bytes) {
  if (request_ || is_refused()) return {};
  bytes_ += bytes.size();
  if (is_refused()) return text("ERROR: A request may have {} bytes at most\n", kMostBytes);
  std::string replies;
  line_ += bytes;
  for (std::size_t end = 0; !request_ && (end = line_.find('\n')) != std::string::npos; line_.erase(0, end + 1))
    replies += reply_to(std::string_view(line_).substr(0, end > 0 && line_[end - 1] == '\r' ? end - 1 : end));
  return replies;
}

std::string RasConversation::reply_to(std::string_view command) {
  const auto is = [&](std::string_view words) { return equal_ignoring_case(command, words); };
  const auto starts = [&](std::string_view words) {
    return equal_ignoring_case(command.substr(0, words.size()), words);
  };
  if (starts("client protocol ")) return "SERVER PROTOCOL 2\n";
  if (starts("timeout ")) return "OK\n";  // The report comes within any limit that a client can ask for.
  if (is("set format text") || is("set format json")) {
    in_json_ = is("set format json");
    return "OK\n";
  }
  if (is("status") || is("verbose status")) {
    request_ = {in_json_, is("verbose status")};
    return {};
  }
  if (starts("monitor")) return "ERROR: Tutti has no monitoring mode. Use tutti status --watch\n";
  return text("ERROR: Unknown command {}\n", quote(command));
}

}  // namespace tutti
