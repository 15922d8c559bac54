// Finds the other processes of a job that torchrun, srun, mpiexec or `tutti run` has started.
#pragma once
#include <optional>

#include "bench/processes.hpp"
#include "cli/library.hpp"

namespace tutti::cli {

/// This process's place in a job.
struct Launch {
  int rank = 0;
  int size = 1;
  bool by_open_mpi = false;
};

/// From the launcher's variables, which are the same that tutti.init() reads in Python.
Launch find_launch();

/// Makes this process, and any that it starts, take itself for the only one.
void forget_launch();

/// Collective. Without Open MPI the processes talk through a communicator on the host backend, and wait `seconds` for
/// each other to arrive.
bench::Processes join(const Launch& launch, const Library& library, double seconds);

}  // namespace tutti::cli
