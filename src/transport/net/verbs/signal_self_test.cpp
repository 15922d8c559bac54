#include "transport/net/verbs/signal_self_test.hpp"

#include <cstring>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "transport/net/verbs/queue_pair.hpp"

namespace tutti {

void test_signals(const Rail& rail, const Settings& settings) {
  constexpr SignalMessage kSent{1, 2, 3, 4, 5, 6, 7};
  CompletionQueue completions = rail.make_completion_queue(2);
  QueuePair loop(rail, completions, 1, 0, 1);
  loop.connect(loop.endpoint(), settings);
  loop.send(kSent);
  loop.post();
  for (const auto deadline = Clock::now() + std::chrono::seconds(2); Clock::now() < deadline;) {
    ibv_wc completion{};
    if (rail.poll(completions, {&completion, 1}).empty()) continue;
    if (completion.status != IBV_WC_SUCCESS)
      fail(ncclSystemError, "{} cannot send to itself: {}", rail.name(), verbs().wc_status_str(completion.status));
    if (!ReceiveQueue::is_receive(completion)) continue;
    const SignalMessage received = loop.take_signal(completion);
    if (std::memcmp(&received, &kSent, sizeof kSent) == 0) return;
  }
  fail(ncclSystemError, "what {} sent to itself did not arrive intact", rail.name());
}

}  // namespace tutti
