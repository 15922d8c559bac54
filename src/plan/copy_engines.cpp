#include "plan/copy_engines.hpp"

#include <algorithm>
#include <set>

#include "algos/copy.hpp"
#include "algos/list.hpp"
#include "base/clock.hpp"
#include "base/log.hpp"

namespace tutti {
namespace {

constexpr std::size_t kTimedBytes = 1 << 20;
/// On a sound board, one block stores at least half as fast as an engine copies.
constexpr double kSlowStores = 3;

/// The best of a few tries, since the program may be using the GPU too.
template <class Move>
double gigabytes_a_second(std::size_t bytes, const Move& move) {
  Clock::duration least = Clock::duration::max();
  for (int attempt = 0; attempt < 3; ++attempt) {
    const Clock::time_point start = Clock::now();
    move();
    least = std::min(least, Clock::now() - start);
  }
  return static_cast<double>(bytes) / std::chrono::duration<double, std::nano>(least).count();
}

/// Any bytes will do, and the staged inbox holds nothing between calls.
bool stores_are_slow(Resources& resources) {
  Device& device = resources.device;
  if (device.info().backend == Backend::Host) return false;
  const Memory& source = resources.workspace->local();
  const Copy copy{resources.memory.of(resources.control.rank()) + resources.plan.shared.staged, source.data(),
                  std::min({kTimedBytes, source.size(), resources.plan.staged.inbox_bytes()})};
  const Call call = copying(copy.to, copy.from, copy.bytes);
  const double kernel = gigabytes_a_second(copy.bytes, [&] { device.run(copy_kernel, &call, kMaxWarpsPerBlock); });
  const double engine = gigabytes_a_second(copy.bytes, [&] { device.copy(copy.to, copy.from, copy.bytes); });
  log::info("host memory takes {:.1f} GB/s from one block, and {:.1f} from a copy engine", kernel, engine);
  return engine > kSlowStores * kernel;
}

/// A call is many launches, which can fill CUDA's queues. That blocks the thread, and the other ranks of its context,
/// until the peers have launched theirs.
bool has_a_process_for_each_gpu_rank(const Resources& resources) {
  const Control& control = resources.control;
  std::set<std::int64_t> processes;
  for (int rank = 0; rank < control.size(); ++rank) processes.insert(control.identity(rank).pid);
  return resources.device.info().backend == Backend::Host || std::ssize(processes) == control.size();
}

/// A conditional node, which a program without graph mixing may use, can hold no stream wait.
CopyEngines own_vote(Resources& resources, const Settings& settings) {
  if (!resources.device.info().has_stream_waits || !settings.graph_mixing) return CopyEngines::Unavailable;
  const bool prefers = settings.copy_engines ? *settings.copy_engines : stores_are_slow(resources);
  return prefers ? CopyEngines::Preferred : CopyEngines::OnRequest;
}

}  // namespace

CopyEngines agree_on_copy_engines(Resources& resources, const Settings& settings, const Fault& fault) {
  using enum CopyEngines;
  const bool meet_in_host_memory =
      !resources.plan.has_levels && resources.control.size() > 1 && resources.memory.place() == Place::Host;
  if (!meet_in_host_memory || !has_a_process_for_each_gpu_rank(resources)) return Unavailable;
  const std::vector<Bytes> votes = resources.control.all_gather(to_bytes(own_vote(resources, settings)), fault);
  if (std::ranges::count(votes, to_bytes(Unavailable)) > 0) return Unavailable;
  const bool are_preferred = 2 * std::ranges::count(votes, to_bytes(Preferred)) > std::ssize(votes);
  const Topology& topology = resources.topology;
  const bool are_wanted = are_preferred || algorithm_named("copy-engine")->answers_to(topology.algorithm);
  if (are_wanted || topology.has_profile)
    resources.copy_staging = CopyStaging::open(resources.control, resources.device, /*with_fifos=*/are_wanted, fault);
  return !resources.copy_staging ? Unavailable : are_preferred ? Preferred : OnRequest;
}

}  // namespace tutti
