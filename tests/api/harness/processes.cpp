#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "board.hpp"
#include "job.hpp"

namespace tutti::test {
namespace {

constexpr std::size_t kWorkspaceBytes = 32 << 20;
constexpr double kTimeForStarting = 3;

/// A Board in a memory file, which children inherit.
class SharedBoard {
 public:
  explicit SharedBoard(int descriptor) : descriptor_(descriptor) {
    if (ftruncate(descriptor, sizeof(Board)) == 0) {
      address_ = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    }
    if (address_ == MAP_FAILED) throw Failure(join("cannot map the board: ", std::strerror(errno)));
  }
  SharedBoard(const SharedBoard&) = delete;
  SharedBoard& operator=(const SharedBoard&) = delete;
  ~SharedBoard() {
    munmap(address_, sizeof(Board));
    close(descriptor_);
  }

  Board* get() const { return static_cast<Board*>(address_); }
  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
  void* address_ = MAP_FAILED;
};

void be_rank(const Layout& layout, const Body& body) {
  const int index = *options().child;
  const SharedBoard shared(options().board);
  Board& board = *shared.get();
  device().select(gpu_for(index));
  const Memory memory = device().allocate(kWorkspaceBytes, MemoryKind::Plain);
  const Memory staging = device().allocate(kWorkspaceBytes, MemoryKind::Pinned);

  note(-1, "init");
  if (index == 0) NCCL_OK(ncclGetUniqueId(&board.id));
  board.meet();
  ncclComm_t comm = nullptr;
  NCCL_OK(ncclCommInitRank(&comm, layout.size(), board.id, index));

  std::deque<Rank> rank;
  rank.emplace_back(Member{comm, index, layout}, board, std::span(memory.data.get(), kWorkspaceBytes),
                    std::span(staging.data.get(), kWorkspaceBytes));
  run_ranks(rank, board, body);
  note(-1, "destroy");
  if (rank[0].comm != nullptr) NCCL_OK(ncclCommDestroy(rank[0].comm));
}

/// A fork without an exec would be no good: CUDA does not survive it.
pid_t start_rank(int rank, int board) {
  const auto* const test = testing::UnitTest::GetInstance()->current_test_info();
  std::vector<std::string> words{"/proc/self/exe", join("--gtest_filter=", test->test_suite_name(), '.', test->name()),
                                 join("--child=", rank), join("--board=", board),
                                 join("--split=", options().hosts, 'x', options().ranks / options().hosts)};
  if (options().seconds) words.push_back(join("--seconds=", *options().seconds));
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (auto& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ);
  if (error != 0) throw Failure(join("cannot start a rank: ", std::strerror(error)));
  return child;
}

/// The rank's GPU, as CUDA_VISIBLE_DEVICES names it.
std::string own_device(int rank) {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  std::vector<std::string> names;
  std::istringstream list(visible != nullptr ? visible : "");
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  return names.empty() ? std::to_string(gpu_for(rank)) : names[rank % names.size()];
}

}  // namespace

void run_as_processes(const Layout& layout, const Variables& variables, const Body& body, bool own_devices) {
  if (options().child) {
    restart_clock(kTimeForStarting);
    try {
      be_rank(layout, body);
    } catch (const Stopped&) {
      ADD_FAILURE() << "another rank failed";
    } catch (const Failure& failure) {
      ADD_FAILURE() << failure.what();
    }
    std::exit(testing::Test::HasFailure() ? EXIT_FAILURE : EXIT_SUCCESS);
  }

  restart_clock(kTimeForStarting + 1);  // The children give up first, and say why.
  const SharedBoard shared(memfd_create("board", 0));
  auto* const board = new (shared.get()) Board(layout.size());
  std::vector<pid_t> children;
  for (int rank = 0; rank < layout.size(); ++rank) {
    Variables own = host_variables(layout, rank);
    own.insert(variables.begin(), variables.end());
    own.insert({{"CUDA_DEVICE_MAX_CONNECTIONS", "8"}, {"GTEST_TOTAL_SHARDS", "1"}, {"GTEST_SHARD_INDEX", "0"}});
    if (own_devices) own["CUDA_VISIBLE_DEVICES"] = own_device(rank);
    const Environment environment(own);
    children.push_back(start_rank(rank, shared.descriptor()));
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0) << "the wait status of process " << child;
    if (status != 0) board->failed = true;
  }
}

}  // namespace tutti::test
