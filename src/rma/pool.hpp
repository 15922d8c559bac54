// Buffers cut from one symmetric window. The cutting involves no peer, and depends only on the order of the calls.
#pragma once
#include <tutti/primitives.h>

#include "comm/engine.hpp"

namespace tutti {

/// Safe to use from any thread.
class Pool {
 public:
  /// Collective.
  Pool(Engine& engine, std::size_t bytes);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  tuttiBuffer_t allocate(std::size_t bytes);
  void deallocate(int handle);
  /// One with no address if there is none.
  tuttiBuffer_t get(int handle) const;

 private:
  Engine& engine_;
  std::size_t bytes_;
  std::unique_ptr<Memory> memory_;
  ncclWindow_t window_;

  mutable std::mutex mutex_;
  std::map<int, tuttiBuffer_t> buffers_;
  std::map<std::size_t, std::size_t> taken_;  // Sizes, by offset.
  int made_ = 0;
};

}  // namespace tutti
