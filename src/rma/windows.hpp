// Buffers that all ranks have registered together. Where every host's ranks can map each other's, calls on them may
// take the direct protocol within each clique of level 0.
#pragma once
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "protocols/direct.hpp"
#include "rma/primitives.hpp"

namespace tutti {

/// What a window means for the collectives on it.
enum class WindowUse {
  OneSided,   ///< Nothing.
  Symmetric,  ///< All ranks promise to use it alike, so the tuner may pick the direct protocol.
  Pool,       ///< The same promise, and direct is taken at every size.
};

struct Window {
  std::uint64_t number;  ///< The same on all ranks.
  WindowUse use;
  std::byte* base;
  SharedRegion memory;

  std::uint64_t allocation_id = 0;
  std::size_t common_bytes = 0;  ///< What every rank has. Zero if collectives cannot use the window directly.
};

/// A call whose buffers lie in windows that it may use directly.
struct InWindows {
  Placement placement;
  bool in_pool;  ///< Whether any of those windows is a pool's.
};

/// Safe to use from any thread.
class Windows {
 public:
  /// `primitives` makes them on first use.
  Windows(Resources& resources, std::function<Primitives&()> primitives)
      : resources_(resources),
        clique_(resources.hierarchy.cliques_of(resources.control.rank())[0]),
        primitives_(std::move(primitives)) {}
  ~Windows();

  /// Whether collectives can use windows directly, provided that all ranks can map them.
  bool allow_direct() const;

  /// Collective.
  ncclWindow_t add(void* base, std::size_t bytes, WindowUse use, const Fault& fault);
  /// Involves no peer. Kernels that are still running may need what it returns, which must not outlive the Primitives.
  std::shared_ptr<Window> remove(ncclWindow_t handle);
  /// The same, for when no kernel needs the window. It does nothing if there is none.
  void forget(ncclWindow_t handle);
  std::shared_ptr<Window> find(ncclWindow_t handle) const;

  /// This rank's part of a window that holds the range, if there is one.
  std::optional<RegionInfo> info_of(const std::byte* start, std::size_t bytes) const;

  std::optional<InWindows> place(const Call& call) const;

 private:
  const Window* holder(const std::byte* start, std::int64_t bytes) const;

  Resources& resources_;
  Hierarchy::Members clique_;
  std::function<Primitives&()> primitives_;
  std::uint64_t added_ = 0;
  mutable std::mutex mutex_;
  std::map<ncclWindow_t, std::shared_ptr<Window>> windows_;
};

}  // namespace tutti
