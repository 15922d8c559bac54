// Buffers that all ranks have registered together. Where every host's ranks can map each other's, calls on them may
// take the direct protocol within each clique of level 0.
#pragma once
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "protocols/direct.hpp"
#include "rma/device_api/window_directory.hpp"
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
  FlatSpace::Mapping flat;  ///< For the program's own kernels.
  std::string obstacle;     ///< Why there is no such mapping.
  Multicast::Binding multicast;

  std::uint64_t allocation_id = 0;
  std::size_t common_bytes = 0;  ///< What every rank has. Zero if collectives cannot use the window directly.
};

/// Where kernels find the LSA team's parts of a window.
struct LsaView {
  void check_mapped() const;
  /// Throws unless the window is mapped and has that offset.
  std::byte* address(int member, std::size_t offset) const;
  /// Null where there is no multicast, as in NCCL.
  std::byte* multimem_address(std::size_t offset) const;

  LsaTeam team;
  std::byte* base;
  std::size_t stride;
  std::size_t bytes;     ///< This rank's.
  std::string obstacle;  ///< Why `base` is null.
  std::byte* multimem;   ///< Null unless kernels can use its multicast address.
};

/// For a window of any communicator.
LsaView lsa_view_of(ncclWindow_t handle);

/// A call whose buffers lie in windows that it may use directly.
struct InWindows {
  Placement placement;
  bool in_pool;       ///< Whether any of those windows is a pool's.
  bool in_multicast;  ///< Whether the placement has the multicast addresses that the call would need.
};

/// Safe to use from any thread.
class Windows {
 public:
  /// `primitives` makes them on first use.
  Windows(Resources& resources, std::function<Primitives&()> primitives)
      : resources_(resources),
        clique_(resources.hierarchy.cliques_of(resources.control.rank())[0]),
        primitives_(std::move(primitives)),
        team_(resources),
        flat_space_(resources.device),
        directory_(resources.device, team_) {}
  ~Windows();

  /// Whether collectives can use windows directly, provided that all ranks can map them.
  bool allow_direct() const;

  const LsaTeam& team() const { return team_; }
  const WindowDirectory& directory() const { return directory_; }

  /// Collective. Kernels can read what the handle points to.
  ncclWindow_t add(void* base, std::size_t bytes, WindowUse use, const Fault& fault);
  /// Involves no peer. Kernels that are still running may need what it returns, which must not outlive the Primitives.
  std::shared_ptr<Window> remove(ncclWindow_t handle);
  /// The same, for when no kernel needs the window. It does nothing if there is none.
  void forget(ncclWindow_t handle);
  /// Ends the handle for the host alone. Kernels can use the window until this ends.
  void invalidate(ncclWindow_t handle);
  std::shared_ptr<Window> find(ncclWindow_t handle) const;

  /// Says that the program's kernels use windows. From then on each that they cannot reach gets a warning.
  void expect_kernels();

  /// This rank's part of a window that holds the range, if there is one.
  std::optional<RegionInfo> info_of(const std::byte* start, std::size_t bytes) const;

  /// Any rank's part of the window that has this number, if there is one.
  std::optional<RegionInfo> info_of(std::uint64_t number, int rank) const;

  std::optional<InWindows> place(const Call& call) const;

 private:
  /// Sets `obstacle` instead of failing, since most programs never need the mapping.
  FlatSpace::Mapping map_flat(const SharedRegion& memory, const Fault& fault, std::string& obstacle);
  Multicast::Binding bind_multicast(const Window& window, const Fault& fault);
  /// What kernels take for its multicast address. If it has none for them, an access there faults.
  std::byte* multimem_of(const Window& window) const;
  const Window* holder(const std::byte* start, std::int64_t bytes) const;

  Resources& resources_;
  Hierarchy::Members clique_;
  std::function<Primitives&()> primitives_;
  const LsaTeam team_;
  FlatSpace flat_space_;
  WindowDirectory directory_;
  std::uint64_t added_ = 0;
  mutable std::mutex mutex_;
  std::map<ncclWindow_t, std::shared_ptr<Window>> windows_;
  std::map<std::uint64_t, const Window*> by_number_;
  bool expects_kernels_ = false;
};

}  // namespace tutti
