// What to measure, and what came of it.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "bench/cell.hpp"
#include "bench/environment.hpp"

namespace tutti::bench {

struct Library {
  std::string path;         ///< Or "mpi", for Open MPI's MPI_Allreduce.
  Environment environment;  ///< In force whenever this library is called, and only then.
  std::string label;
};

/// In the order of nccl-tests' -R.
enum class Registration { None, Local, Window };

struct Plan {
  std::vector<Library> libraries;
  std::vector<Cell> cells;  ///< The host backend has no graphs, and calls eagerly whatever a cell asks.

  std::string backend;  ///< "cuda" or "host". Empty means TUTTI_BACKEND, or else cuda if there is a GPU.
  int threads = 1;
  int ranks_per_thread = 1;
  int hosts = 0;  ///< If not 0, NCCL_HOSTID splits the processes into this many hosts.
  Registration registration = Registration::None;

  int calls = 0;  ///< In a batch. 0 chooses by the size and the speed of the call.
  int warm_up_calls = 2;
  bool check = true;
  double limit_seconds = 30;  ///< For one library to start, or to finish one cell.
};

struct Machine {
  std::string backend;
  std::string model;
  int ranks = 0;
  int processes = 0;
  int gpus = 0;  ///< In use, on the first process's host.
  int ranks_per_gpu = 0;
  std::optional<int> blocks_per_rank;  ///< If ranks share a GPU, how many let all of their kernels run at once.
  std::optional<double> copy_speed;    ///< Of a large copy within one GPU, in bytes a microsecond.
};

struct Footprint {
  int version = 0;                ///< As ncclGetVersion gives it.
  double start_milliseconds = 0;  ///< Init and a first all-reduce, with CUDA already started.
  std::optional<double> gpu_bytes_per_rank;
};

/// What holds a library back.
struct Limits {
  std::optional<int> max_ctas;
  Environment variables;  ///< As the library sees them.
};

struct LibraryReport {
  Library library;
  Limits limits;
  std::optional<Footprint> footprint;  ///< Empty if it did not start.
  std::string failure;                 ///< Why it left the run early, if it did.
  std::string advice;                  ///< What to do about that, if it is known.
};

struct Timing {
  double microseconds = 0;  ///< For one call: the slowest rank, in the median batch.
  int calls = 0;
  std::optional<std::size_t> wrong;  ///< Elements, over all ranks. Empty if they were not checked.
};

struct Outcome {
  std::optional<Timing> timing;
  std::string reason;  ///< Why there is no timing.
};

struct Row {
  Cell cell;
  std::size_t bytes = 0;
  double bus_factor = 0;
  std::optional<double> floor_microseconds;  ///< To read every input and write every output once, at copy_speed.
  std::vector<Outcome> outcomes;             ///< One for each library.
};

struct Report {
  Machine machine;
  std::vector<LibraryReport> libraries;
  std::vector<Row> rows;
};

}  // namespace tutti::bench
