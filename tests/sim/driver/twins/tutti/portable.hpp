// Comes before every other header of a twin, and has all loads and stores of shared data checked.
#pragma once
#pragma GCC system_header
#include <cstring>

#include "twin.hpp"

#define load_relaxed unchecked_load_relaxed
#define load_acquire unchecked_load_acquire
#define store_relaxed unchecked_store_relaxed
#define store_release unchecked_store_release
#include_next <tutti/portable.hpp>
#undef load_relaxed
#undef load_acquire
#undef store_relaxed
#undef store_release

namespace tutti {

inline std::uint64_t load_acquire(const std::uint64_t* from) {
  return sim::reach(from, sizeof *from, sim::Access::Poll) ? unchecked_load_acquire(from) : ~std::uint64_t{0};
}

inline void store_release(std::uint64_t* to, std::uint64_t value) {
  if (sim::reach(to, sizeof *to, sim::Access::Store)) unchecked_store_release(to, value);
}

inline std::uint64_t load_relaxed(const std::uint64_t* from) { return load_acquire(from); }
inline void store_relaxed(std::uint64_t* to, std::uint64_t value) { store_release(to, value); }

}  // namespace tutti
