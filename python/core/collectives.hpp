// Checks a call's arrays, allocates its result, and makes it.
#pragma once
#include "array.hpp"

namespace tutti::python {

enum class Kind { AllReduce, Reduce, ReduceScatter, Broadcast, AllGather, AllToAll, Send, Recv, SendRecv };

struct Call {
  Kind kind;
  ncclRedOp_t op;
  int peer;    ///< Or the root.
  int source;  ///< For SendRecv.
  int nd_up;   ///< For AllGather.
};

struct Collectives {
  ncclComm_t comm;  ///< Null for a Communicator that is not open.
  int rank;
  int size;
  int gpu;  ///< -1 on the host backend.

  /// Returns `out`, or a new array if that is None, or None if the call has no result on this rank.
  nb::object run(const Call& call, nb::handle x, nb::handle out, std::optional<cudaStream_t> stream) const;
};

}  // namespace tutti::python
