#include "job.hpp"

#include <gtest/gtest.h>

#include <condition_variable>
#include <map>

#include "board.hpp"
#include "call.hpp"

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

/// Rank `index`'s part of the memory that all jobs use on the selected GPU.
std::span<std::byte> workspace(MemoryKind kind, int index, int ranks) {
  static constexpr std::size_t kBytes = std::size_t{320} << 20;
  static auto* const slabs = new std::map<std::pair<MemoryKind, int>, Memory>;  // Never freed, like the device.
  Memory& slab = (*slabs)[{kind, kind == MemoryKind::Pinned ? 0 : device().selected()}];
  if (!slab.data) slab = device().allocate(kBytes, kind);
  const std::size_t each = kBytes / ranks / 4096 * 4096;
  return {slab.data.get() + index * each, each};
}

std::vector<ncclComm_t> make_comms(const Layout& layout, const Variables& variables, const Job::Init& init) {
  std::string setting;
  for (const auto& [name, value] : variables) setting += join(' ', name, '=', value);
  note(-1, join("init of ", layout.size(), " ranks", setting));
  const Environment environment(variables);
  ncclUniqueId id;
  NCCL_OK(ncclGetUniqueId(&id));
  std::vector<ncclComm_t> comms(layout.size());
  init_in_group(layout, [&](int rank) { NCCL_OK(init(&comms[rank], id, rank)); });
  return comms;
}

/// A test may have put its communicators on GPUs of its own choice.
int gpu_of(ncclComm_t comm, int rank) {
  int gpu = gpu_for(rank);
  if (comm != nullptr && device().count() > 1) ncclCommCuDevice(comm, &gpu);
  return gpu;
}

std::map<int, Job>& shared_jobs() {
  static auto* const jobs = new std::map<int, Job>;  // Emptied by close_shared, while CUDA is still there.
  return *jobs;
}

/// Collects how the threads of one run ended.
class Outcome {
 public:
  void finish(std::string failure) {
    const std::lock_guard lock(mutex_);
    ++finished_;
    // Ranks mostly fail alike, so two reports are enough.
    if (!failure.empty() && ++failures_ <= 2) report_ += failure + '\n';
    changed_.notify_all();
  }

  bool wait_for(std::size_t threads, std::chrono::milliseconds time) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, time, [&] { return finished_ == threads; });
  }

  const std::string& report() const { return report_; }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t finished_ = 0;
  int failures_ = 0;
  std::string report_;
};

std::string run_rank(Rank& rank, Board& board, const Body& body) {
  try {
    note(rank.index, "in the test's body");
    device().select(rank.gpu);
    body(rank);
    device().wait(rank.stream);
    note(rank.index, "finished");
  } catch (const Stopped&) {
    note(rank.index, "stopped");
  } catch (const std::exception& error) {
    board.failed = true;
    return join("rank ", rank.index, " of ", rank.size(), ": ", error.what());
  }
  return {};
}

}  // namespace

Variables host_variables(const Layout& layout, int rank) {
  if (!layout.is_split()) return {};
  return {{"NCCL_HOSTID", join("host", layout.hosts[rank])}};
}

void run_ranks(std::deque<Rank>& ranks, Board& board, const Body& body) {
  Outcome outcome;
  std::vector<std::thread> threads;
  threads.reserve(ranks.size());
  for (Rank& rank : ranks) threads.emplace_back([&] { outcome.finish(run_rank(rank, board, body)); });

  while (!outcome.wait_for(ranks.size(), 20ms) && !board.failed) {
    if (!time_is_up()) continue;
    ADD_FAILURE() << "Out of time.\n" << notes();
    board.failed = true;
  }
  // After the abort, a rank that was waiting names the first call whose result is missing.
  if (board.failed && !outcome.wait_for(ranks.size(), 200ms)) {
    for (Rank& rank : ranks) rank.abort_all();
  }
  for (auto& thread : threads) thread.join();
  for (Rank& rank : ranks) rank.reset(board.failed);
  if (board.failed) throw Failure(outcome.report().empty() ? "stopped" : outcome.report());
}

Layout spread(int ranks) { return Layout::even(ranks, options().hosts); }

std::vector<int> job_sizes(const std::vector<int>& wanted) {
  if (options().hosts > 1) return {options().ranks};
  std::vector<int> sizes = wanted;
  if (on_gpu()) std::erase_if(sizes, [](int ranks) { return ranks > kStreams; });
  return sizes;
}

Variables several_channels(Variables variables) {
  if (!on_gpu()) variables.emplace("NCCL_MAX_CTAS", "3");
  return variables;
}

void init_in_group(const Layout& layout, const std::function<void(int rank)>& init) {
  grouped([&] {
    for (int rank = 0; rank < layout.size(); ++rank) {
      const Environment host(host_variables(layout, rank));
      const Selection selection(gpu_for(rank));
      init(rank);
    }
  });
}

Job::Job(const Layout& layout, const Variables& variables)
    : Job(layout, make_comms(layout, variables, [&](ncclComm_t* comm, ncclUniqueId id, int rank) {
            return ncclCommInitRank(comm, layout.size(), id, rank);
          })) {}

Job::Job(const Layout& layout, const Init& init) : Job(layout, make_comms(layout, {}, init)) {}

Job::Job(const Layout& layout, const std::vector<ncclComm_t>& comms) : board_(std::make_shared<Board>(layout.size())) {
  for (int rank = 0; rank < layout.size(); ++rank) {
    const Selection selection(gpu_of(comms.at(rank), rank));
    ranks_.emplace_back(Member{comms.at(rank), rank, layout}, *board_,
                        workspace(MemoryKind::Plain, rank, layout.size()),
                        workspace(MemoryKind::Pinned, rank, layout.size()));
  }
}

Job::~Job() {
  note(-1, join("destroying ", size(), " ranks"));
  for (Rank& rank : ranks_) {
    if (board_->failed || std::uncaught_exceptions() > 0) {
      rank.abort_all();
    } else if (rank.comm != nullptr) {
      EXPECT_EQ(ncclCommDestroy(rank.comm), ncclSuccess) << ncclGetLastError(nullptr);
    }
  }
}

Job& Job::shared(int ranks) {
  std::erase_if(shared_jobs(), [](const auto& entry) { return entry.second.board_->failed.load(); });
  return shared_jobs().try_emplace(ranks, spread(ranks)).first->second;
}

void Job::close_shared() { shared_jobs().clear(); }

void Job::run(const Body& body) {
  note(-1, join("running ", size(), " ranks"));
  run_ranks(ranks_, *board_, body);
}

}  // namespace tutti::test
