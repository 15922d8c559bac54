// The libnccl.so.2 that belongs to this command. It is never linked, or its names would hide those of a real NCCL that
// is being measured beside it.
#pragma once
#include <tutti/layout.h>
#include <tutti/primitives.h>
#include <tutti/tuner.h>

#include <string>

#include "bench/cell.hpp"
#include "bench/nccl_api.hpp"
#include "plan/profile.hpp"

namespace tutti::cli {

std::string library_path();

Kind kind_of(bench::Collective collective);

/// The library, loaded.
class Library {
 public:
  Library();

  const bench::NcclApi& api() const { return api_; }
  Layout layout_of(ncclComm_t comm) const;
  tuttiChoice_t explain(ncclComm_t comm, Kind kind, std::size_t count, ncclDataType_t type) const;
  /// Whether calls in symmetric windows can take the direct protocol.
  bool allows_direct(ncclComm_t comm) const;
  /// Of a communicator that is made for the purpose, on these two GPUs.
  Layout layout_between(int one, int other) const;

 private:
  bench::NcclApi api_;
  bench::Function<decltype(&ncclCommInitAll)> init_all_{"ncclCommInitAll"};
  bench::Function<decltype(&tuttiCommGetLayout)> get_layout_{"tuttiCommGetLayout"};
  bench::Function<decltype(&tuttiCommExplain)> explain_{"tuttiCommExplain"};
  bench::Function<decltype(&tuttiPoolSupported)> pool_supported_{"tuttiPoolSupported"};
};

}  // namespace tutti::cli
