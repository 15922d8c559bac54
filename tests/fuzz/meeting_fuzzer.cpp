// Ranks that arrive, leave and time out in any order. Nobody may be answered twice, or left without an answer.
#include <algorithm>

#include "fuzz.hpp"
#include "transport/bootstrap/meeting.hpp"

namespace tutti {
namespace {

Application read_application(Reader& reader) {
  Application application{.size = reader.plain<std::int8_t>(),
                          .member = {.rank = reader.plain<std::int8_t>()},
                          .patience = std::chrono::seconds(reader.plain<std::uint8_t>())};
  const auto oddity = reader.plain<std::uint8_t>();
  if (oddity == 1) application.backend = Backend::Cuda;
  if (oddity == 2) application.version = "other";
  if (oddity == 3) application.failure = Error(ncclSystemError, "failed");
  return decode_application(encode(application));
}

}  // namespace

void fuzz(std::string_view input) {
  constexpr std::size_t kLongestStep = 5;
  std::vector<int> answers;
  const auto count = [&answers](LineId line, const Message& message) {
    ++answers.at(line);
    if (message.kind == MessageKind::Answer) check(!decode_roster(message.body).members.empty());
  };
  Clock::time_point now;
  Meeting meeting(count, now + std::chrono::minutes(1));
  for (Reader reader(input); reader.rest().size() >= kLongestStep && !meeting.is_over();) {
    const auto step = reader.plain<std::uint8_t>();
    if (step == 0xff) {
      meeting.on_end(reader.plain<std::uint8_t>(), now);
    } else if (step == 0xfe) {
      meeting.on_time(now += std::chrono::seconds(reader.plain<std::uint8_t>()));
    } else {
      answers.push_back(0);
      if (step == 0xfd)
        meeting.on_orphan(answers.size() - 1, {}, now);
      else
        meeting.on_application(answers.size() - 1, read_application(reader), now);
    }
  }
  meeting.on_time(now += std::chrono::hours(1));
  meeting.on_time(now + std::chrono::hours(1));
  check(meeting.is_over() && std::ranges::count(answers, 1) == std::ssize(answers));
}

}  // namespace tutti
