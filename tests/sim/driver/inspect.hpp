// What tests may ask of the stand-in driver, beyond CUDA's API.
#pragma once
#include <cstddef>
#include <map>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace sim {

/// Each call that broke a rule since the last time, with the reason. Callers may ignore errors, but not these.
std::vector<std::string> take_refusals();

/// How many objects of each kind are alive. Those that last as long as their context are left out.
std::map<std::string, int> census();

/// Lets each GPU run only so many blocks at once. Zero is as many as its multiprocessors hold.
void limit_resident_blocks(int blocks);

/// From now on, the first launch on a stream takes a while. The real driver may queue two streams of one context
/// behind each other if theirs overlap.
void watch_first_launches();
int overlapping_first_launches();

/// Each member's memory at a multicast address, by GPU. Empty at any other address.
std::vector<const std::byte*> memory_behind(const void* address);

/// Forgets the bytes that all processes have moved so far.
void reset_traffic();

}  // namespace sim
#pragma GCC visibility pop
