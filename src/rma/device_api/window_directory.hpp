// What kernels can read of a communicator's windows: a descriptor for each, which is its handle, and a table of all.
#pragma once
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <span>

#include "rma/device_api/flat_space.hpp"
#include "rma/device_api/lsa_team.hpp"

namespace tutti {

/// Safe to use from any thread. It takes no memory until the first window.
class WindowDirectory {
 public:
  WindowDirectory(Device& device, const LsaTeam& team) : device_(device), team_(team) {}

  /// `own` is this rank's part as the user knows it. GIN descriptors will name the window by `number`.
  ncclWindow_t add(std::uint64_t number, std::span<std::byte> own, const FlatSpace::Mapping& flat,
                   const std::byte* multimem);
  /// Afterwards a kernel that uses the handle gets null pointers.
  void remove(ncclWindow_t window) noexcept;

  /// Null until the first window.
  nccl_abi::WindowTable* table() const;
  std::size_t gpu_bytes() const;

 private:
  template <class T>
  T* allocate(std::size_t count = 1);
  template <class T>
  void write(T* to, const T* from, std::size_t count = 1);

  nccl_abi::Window* take_descriptor();
  int take_entry();
  nccl_abi::WindowTable::Entry* entry_at(int index) const;
  const int* peer_offsets(const FlatSpace::Mapping& flat);

  Device& device_;
  const LsaTeam& team_;

  mutable std::mutex mutex_;  // Guards all that follows.
  std::vector<std::unique_ptr<Memory>> pages_;
  std::size_t used_in_last_page_ = 0;
  std::unique_ptr<Memory> pinned_;  // A copy from pageable memory can wait behind the user's, and so behind a kernel.

  std::deque<nccl_abi::Window*> retired_;
  std::vector<nccl_abi::WindowTable*> tables_;
  std::set<int> free_entries_;
  std::map<ncclWindow_t, int> entry_of_;
  std::map<std::size_t, const int*> peer_offsets_;  // By stride.
};

}  // namespace tutti
