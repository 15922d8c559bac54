#include "transport/net/verbs/rail_crossing.hpp"

#include <algorithm>
#include <random>
#include <thread>

#include "transport/net/verbs/path_probe.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

/// 67 ms, five times.
constexpr int kProbeTimeout = 14;
constexpr int kProbeRetries = 4;
constexpr auto kLongestProbe = 10s;

bool can_cross_to(int peer, const NetContext& context, RailGroup& rails) {
  Settings impatient = context.settings;
  impatient.ib_timeout = kProbeTimeout;
  impatient.ib_retry_count = kProbeRetries;
  const NetContext hurried{context.control, impatient,     context.fault,    context.proxy,
                           context.regions, context.infos, context.interface};
  std::unique_lock lock = context.proxy.lock();
  PathProbe probe(hurried, rails, peer, rails.own());
  for (const auto deadline = Clock::now() + kLongestProbe; Clock::now() < deadline && !context.fault.raised();) {
    if (const std::optional<RailPairs> working = probe.poll())
      return merit_of(*working, probe.primaries()) == best_merit(probe.primaries());
    lock.unlock();
    context.proxy.wake();
    std::this_thread::sleep_for(200us);
    lock = context.proxy.lock();
  }
  return false;
}

}  // namespace

bool would_cross(std::span<const int> rails, std::span<const int> other_rails) {
  const std::size_t pairs = std::min(rails.size(), other_rails.size());
  return !std::ranges::equal(rails.first(pairs), other_rails.first(pairs));
}

bool must_keep_to_rails(const NetContext& context, RailGroup& rails, const std::vector<std::vector<int>>& rails_of) {
  Control& control = context.control;
  const std::vector<int>& longest = *std::ranges::max_element(rails_of, {}, &std::vector<int>::size);
  if (std::ranges::none_of(rails_of, [&](const std::vector<int>& one) { return would_cross(one, longest); }))
    return false;

  std::vector<int> peers;
  for (int rank = 0; rank < control.size(); ++rank)
    if (control.identity(rank).host != control.identity(control.rank()).host &&
        would_cross(rails_of[control.rank()], rails_of[rank]))
      peers.push_back(rank);
  // Between them the ranks try many pairs of rails, since some may be joined and others not.
  const std::size_t pick = std::mt19937(control.rank())();
  const bool failed =
      !context.settings.cross_rails && !peers.empty() && !can_cross_to(peers[pick % peers.size()], context, rails);
  const std::vector<Bytes> outcomes = control.all_gather(failed ? "failed" : "", context.fault);
  return !context.settings.cross_rails.value_or(std::ranges::all_of(outcomes, &Bytes::empty));
}

}  // namespace tutti
