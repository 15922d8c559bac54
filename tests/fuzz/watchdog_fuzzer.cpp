// A peer's query or status, decoded and then held against a history.
#include "fuzz.hpp"
#include "protocols/names.hpp"
#include "transport/bootstrap/wire.hpp"
#include "watchdog/messages.hpp"

namespace tutti {

void fuzz(std::string_view input) {
  History history;
  for (std::uint32_t number = 5; number < 40; ++number) history.add({number, {.bytes = number / 3}});

  Reader reader(input);
  if (reader.flag()) {
    const WatchdogRequest request = decode_request(reader.rest());
    const auto* const query = std::get_if<Query>(&request);
    if (query == nullptr) return;
    const HistorySummary shown = history.summarize(query->collectives, query->with_runs);
    // A rank must never be found to disagree with itself.
    const Status status = decode_status(encode(Status{.collectives = shown}));
    return check(history.may_agree(status.collectives) && !history.first_difference(status.collectives));
  }
  const Status status = decode_status(reader.rest());
  if (status.last_call) check(describe(*status.last_call).starts_with("call #"));
  history.may_agree(status.sends);
  if (const std::optional<Difference> difference = history.first_difference(status.collectives))
    check(difference->number < history.range().end && !describe(difference->theirs).empty());
}

}  // namespace tutti
