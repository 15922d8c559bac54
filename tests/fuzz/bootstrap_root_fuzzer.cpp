// Ranks that arrive, leave and time out in any order. Nobody may be answered twice, or left without an answer.
#include <algorithm>

#include "fuzz.hpp"
#include "transport/bootstrap/bootstrap_root.hpp"

namespace tutti {
namespace {

JoinRequest read_join_request(Reader& reader) {
  JoinRequest request{.size = reader.plain<std::int8_t>(),
                      .member = {.rank = reader.plain<std::int8_t>()},
                      .timeout = std::chrono::seconds(reader.plain<std::uint8_t>())};
  const auto oddity = reader.plain<std::uint8_t>();
  if (oddity == 1) request.backend = Backend::Cuda;
  if (oddity == 2) request.version = "other";
  if (oddity == 3) request.failure = Error(ncclSystemError, "failed");
  return decode_join_request(encode(request));
}

}  // namespace

void fuzz(std::string_view input) {
  constexpr std::size_t kLongestStep = 5;
  std::vector<int> answers;
  const auto count = [&answers](ConnectionId connection, const Message& message) {
    ++answers.at(connection);
    if (message.kind == MessageKind::Answer) check(!decode_peer_table(message.body).members.empty());
  };
  Clock::time_point now;
  BootstrapRoot root(count, now + std::chrono::minutes(1));
  for (Reader reader(input); reader.rest().size() >= kLongestStep && !root.is_over();) {
    const auto step = reader.plain<std::uint8_t>();
    if (step == 0xff) {
      root.on_end(reader.plain<std::uint8_t>(), now);
    } else if (step == 0xfe) {
      root.on_time(now += std::chrono::seconds(reader.plain<std::uint8_t>()));
    } else {
      answers.push_back(0);
      if (step == 0xfd)
        root.on_relay_lost(answers.size() - 1, {}, now);
      else
        root.on_join(answers.size() - 1, read_join_request(reader), now);
    }
  }
  root.on_time(now += std::chrono::hours(1));
  root.on_time(now + std::chrono::hours(1));
  check(root.is_over() && std::ranges::count(answers, 1) == std::ssize(answers));
}

}  // namespace tutti
