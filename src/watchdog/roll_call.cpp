#include "watchdog/roll_call.hpp"

#include <algorithm>
#include <thread>

#include "watchdog/messages.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kOverlayAnswers = 200ms;
constexpr auto kPause = 1ms;

}  // namespace

void call_roll(std::span<RollCallEntry> entries, Topic topic, const Bytes& request, Clock::duration limit) {
  struct Pending {
    RollCallEntry* entry;
    std::unique_ptr<AsyncRpc> rpc;
  };
  std::vector<Pending> pending;
  const auto await_answers = [&](Clock::time_point deadline) {
    for (const Pending& one : pending) one.rpc->ask(topic, request);
    while (!pending.empty() && Clock::now() < deadline) {
      std::this_thread::sleep_for(kPause);
      std::erase_if(pending, [](const Pending& one) {
        one.entry->answer = one.rpc->answer();
        one.entry->has_exited = !one.entry->answer && one.rpc->disconnect_reason() == DisconnectReason::Closed;
        return one.entry->answer || one.entry->has_exited;
      });
    }
  };

  const Clock::time_point start = Clock::now();
  for (RollCallEntry& entry : entries) pending.push_back({&entry, entry.control->open_overlay_rpc(entry.rank)});
  await_answers(start + std::min(kOverlayAnswers, limit / 4));
  for (Pending& one : pending) one.rpc = one.entry->control->open_rpc(one.entry->rank);
  await_answers(start + limit);
}

std::vector<int> find_failed_ranks(Control& control, Clock::duration limit) {
  std::vector<RollCallEntry> entries;
  for (int rank = 0; rank < control.size(); ++rank)
    if (rank != control.rank()) entries.push_back({&control, rank});
  call_roll(entries, Topic::Watchdog, encode(Query{}), limit);
  std::vector<int> failed;
  for (const RollCallEntry& entry : entries)
    if (!entry.answer || decode_status(*entry.answer).state >= RankState::Aborted) failed.push_back(entry.rank);
  return failed;
}

}  // namespace tutti
