#include "first_launches.hpp"

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "graphs.hpp"
#include "inspect.hpp"

namespace sim {
namespace {

struct FirstLaunches {
  std::atomic<bool> are_watched = false;
  std::atomic<int> overlaps = 0;
  std::map<const Context*, int> under_way;
};

}  // namespace

void watch_first_launches() { lasting<FirstLaunches>().are_watched = true; }

int overlapping_first_launches() { return lasting<FirstLaunches>().overlaps; }

void linger_if_first(CUstream handle) {
  auto& launches = lasting<FirstLaunches>();
  int* under_way = nullptr;
  api([&] {
    Stream& stream = stream_of(handle);
    if (stream.capture != nullptr || std::exchange(stream.has_had_kernel, true) || !launches.are_watched) return;
    under_way = &launches.under_way[stream.context];
    if (++*under_way > 1) ++launches.overlaps;
  });
  if (under_way == nullptr) return;
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  api([&] { --*under_way; });
}

}  // namespace sim
