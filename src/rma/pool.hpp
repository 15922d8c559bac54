// Buffers cut from one symmetric window. The cutting involves no peer, and depends only on the order of the calls.
#pragma once
#include <tutti/primitives.h>

#include "base/first_fit.hpp"
#include "rma/windows.hpp"

namespace tutti {

/// Safe to use from any thread.
class Pool {
 public:
  /// Collective.
  Pool(Resources& resources, Windows& windows, Launcher& launcher, std::size_t bytes, const Fault& fault);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  tuttiBuffer_t allocate(std::size_t bytes);
  void deallocate(int handle);
  /// One with no address if there is none.
  tuttiBuffer_t get(int handle) const;

 private:
  Windows& windows_;
  Launcher& launcher_;
  std::size_t bytes_;
  std::unique_ptr<Memory> memory_;
  ncclWindow_t window_;

  mutable std::mutex mutex_;
  std::map<int, tuttiBuffer_t> buffers_;
  FirstFit room_;
  int made_ = 0;
};

}  // namespace tutti
