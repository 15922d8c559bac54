// Runs the ranks of a test, as threads or as processes.
//
//   Job::shared().run([](Rank& rank) { verify(rank, {{.kind = Kind::AllReduce, .count = 1000}}); });
#pragma once
#include <nccl.h>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "device.hpp"
#include "reference.hpp"
#include "support.hpp"

namespace tutti::test {

/// A rank's place in one communicator.
struct Member {
  ncclComm_t comm = nullptr;
  int index = 0;
  Layout layout;

  int size() const { return layout.size(); }
};

/// Elements in a rank's device memory.
template <class T>
struct Array {
  T* data;
  std::size_t count;
};

class Board;

/// What one thread or process of a job has to work with. All that it hands out lasts until the end of the run.
class Rank : public Member {
 public:
  Rank(Member member, Board& board, std::span<std::byte> memory, std::span<std::byte> staging);

  int gpu = device().selected();
  cudaStream_t stream;
  /// A further stream of this rank's own. A GPU has enough for 12 ranks.
  cudaStream_t other_stream() const;

  /// Device memory that is still free, and pinned memory of at least that size. `memory` may be pointed elsewhere.
  std::span<std::byte> memory;
  std::span<std::byte> staging;

  template <class T>
  Array<T> array(const std::vector<T>& values) {
    const Array<T> made{reinterpret_cast<T*>(take(values.size() * sizeof(T))), values.size()};
    write(made, values);
    return made;
  }
  template <class T>
  void write(Array<T> to, const std::vector<T>& values) {
    transfer(to.data, values.data(), values.size() * sizeof(T), true);
  }
  /// Waits for `stream` first.
  template <class T>
  std::vector<T> read(Array<T> from) {
    std::vector<T> values(from.count);
    transfer(values.data(), from.data, from.count * sizeof(T), false);
    return values;
  }

  // Every rank of the job must call these three together.
  /// Waits for this rank's stream, then for the other ranks, without using the library.
  void barrier();
  const Memory& allocate(std::size_t bytes, MemoryKind kind);
  const Graph& capture(const Action& calls);

  /// Takes over a communicator that the test made, in which this rank is `index_there`.
  const Member& adopt(ncclComm_t made, int index_there, Layout layout_there);
  /// The same, for one made of `ranks` of this job in that order.
  const Member& adopt(ncclComm_t made, const std::vector<int>& ranks);

  /// Starts a run: frees what the last one was handed, and destroys or aborts what it adopted.
  void reset(bool abort);
  /// For another thread, to end this rank's waits.
  void abort_all();

 private:
  std::byte* take(std::size_t bytes);
  void transfer(void* to, const void* from, std::size_t bytes, bool upload);

  Board& board_;
  std::span<std::byte> all_memory_;
  std::deque<Memory> allocations_;
  std::deque<Graph> graphs_;
  std::mutex mutex_;  ///< Guards adopted_ against abort_all.
  std::deque<Member> adopted_;
};

using Body = std::function<void(Rank&)>;

/// `ranks` ranks, spread over the hosts that --split asks for.
Layout spread(int ranks = options().ranks);
/// The job sizes to try: `wanted`, or under --split only its own. Sizes that one GPU cannot hold are left out.
std::vector<int> job_sizes(const std::vector<int>& wanted);

/// `variables`, and on the host backend, which has one channel unless asked, a request for three.
Variables several_channels(Variables variables = {});

/// The NCCL_HOSTID that puts `rank` on its simulated host.
Variables host_variables(const Layout& layout, int rank);
/// Calls `init` for each rank inside one group, with that rank's GPU and NCCL_HOSTID.
void init_in_group(const Layout& layout, const std::function<void(int rank)>& init);

/// A communicator whose ranks are all in this process. Jobs share their streams and memory, so only one runs at a time.
class Job {
 public:
  using Init = std::function<ncclResult_t(ncclComm_t* comm, ncclUniqueId id, int rank)>;

  explicit Job(const Layout& layout = spread(), const Variables& variables = {});
  Job(const Layout& layout, const Init& init);
  /// Takes over `comms`, which may be null for a body that makes its own.
  Job(const Layout& layout, const std::vector<ncclComm_t>& comms);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  /// Kept from test to test, to save time. A test must leave it as it found it.
  static Job& shared(int ranks = options().ranks);
  static void close_shared();

  /// Runs `body` on a thread for each rank. If one throws, or time is up, it aborts the ranks and throws a Failure.
  void run(const Body& body);

  int size() const { return static_cast<int>(ranks_.size()); }
  /// For driving the ranks from the test's own thread.
  Rank& operator[](int rank) { return ranks_.at(rank); }

 private:
  std::shared_ptr<Board> board_;
  std::deque<Rank> ranks_;
};

/// Runs this program again for each rank, where the current test reaches this call, runs `body` and exits. So a test
/// calls it once, and first. With `own_devices`, each rank gets a CUDA_VISIBLE_DEVICES of its own GPU alone.
void run_as_processes(const Layout& layout, const Variables& variables, const Body& body, bool own_devices = false);

}  // namespace tutti::test
