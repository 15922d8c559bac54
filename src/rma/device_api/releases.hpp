// The releases of NVIDIA's device headers that Tutti serves, and each one's layout of ncclDevComm.
#pragma once
#include "rma/device_api/abi.hpp"

namespace tutti {

struct Barriers {
  nccl_abi::LsaBarrier lsa;
  nccl_abi::GinBarrier rail;
  nccl_abi::GinBarrier world;
  // The parts of an ncclBarrierSession.
  nccl_abi::LsaBarrier hybrid_lsa;
  nccl_abi::GinBarrier hybrid_rail;
  nccl_abi::GinBarrier hybrid_dense;
};

struct GinShape {
  int contexts = 0;  ///< Zero without GIN.
  int signals = 0;   ///< In each context.
  int counters = 0;
  int stride = 1;  ///< A rank reaches those whose numbers differ from its own by a multiple of this.
};

/// What an ncclDevComm holds, in any release.
struct DeviceCommContents {
  unsigned version;
  nccl_abi::Team world;
  nccl_abi::Team lsa;
  nccl_abi::WindowTable* window_table;
  ncclWindow_t resource_window;
  std::byte* resource_base;
  std::uint32_t resource_stride;
  std::byte* multimem;  ///< The LSA team's, if it was asked for.
  std::uint32_t resource_multimem_offset;
  const void* abort_flag;
  Barriers barriers;
  GinShape gin;
  void* gin_contexts;
  std::uint64_t* signal_shadows;
};

struct HeaderRelease {
  /// Stands for the headers of 2.28, which put no version in their structs.
  static constexpr unsigned kUnversioned = NCCL_VERSION(2, 28, 9);

  /// Null if its layouts are not known.
  static const HeaderRelease* find(unsigned version);
  /// The same, but it throws.
  static const HeaderRelease& require(unsigned version);

  bool has_gin() const { return gin_context_bytes > 0; }

  unsigned first;
  unsigned last;
  std::size_t comm_bytes;
  std::size_t gin_context_bytes;
  void (*write_comm)(const DeviceCommContents& contents, void* out);
};

/// Of any release's ncclDevComm.
ncclWindow_t resource_window_of(const void* comm);

}  // namespace tutti
