// The method: how one library is timed and checked on one cell.
#pragma once
#include "bench/library_under_test.hpp"

namespace tutti::bench {

/// Times seven batches after an untimed one that absorbs the skew between ranks, and takes the slowest rank of each and
/// then the median. Afterwards it changes the inputs, runs a batch again, and checks every element.
Timing measure(const Harness& harness, const LibraryUnderTest& tested, const Cell& cell, const Plan& plan);

/// Makes the cell's call eagerly, as replays if it asks for a graph, and several times back to back. Each of those has
/// new data, which follows from `seed`. Returns how many elements were wrong, over all ranks.
std::size_t count_wrong(const Harness& harness, const LibraryUnderTest& tested, const Cell& cell, std::uint64_t seed);

}  // namespace tutti::bench
