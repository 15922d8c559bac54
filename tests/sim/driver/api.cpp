#include "api.hpp"

#include <utility>

#include "graphs.hpp"
#include "inspect.hpp"
#include "memory.hpp"

namespace sim {
namespace {

thread_local bool in_callback = false;

struct Refusals : std::vector<std::string> {};

}  // namespace

std::mutex& driver_lock() { return lasting<std::mutex>(); }

CUresult api(const std::function<void()>& body, const char* call) {
  if (in_callback) fail(std::string("a callback may not call ") + call);
  const std::lock_guard lock(driver_lock());
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Refusal& refusal) {
    if (!refusal.reason.empty()) lasting<Refusals>().push_back(refusal.reason + ", in " + call);
    return refusal.code;
  }
}

void call_back(CUhostFn function, void* argument) {
  in_callback = true;
  function(argument);
  in_callback = false;
}

unsigned long long next_id() {
  static unsigned long long last = 0;
  return ++last;
}

std::vector<std::string> take_refusals() {
  const std::lock_guard lock(driver_lock());
  return std::exchange(lasting<Refusals>(), {});
}

std::map<std::string, int> census() {
  const std::lock_guard lock(driver_lock());
  std::map<std::string, int> counts = count_memory();
  counts.insert({{"events", Handles<Event>::count()}, {"graphs", Handles<Graph>::count()}});
  return counts;
}

}  // namespace sim

CUresult cuGetErrorString(CUresult error, const char** words) {
  *words = error == CUDA_SUCCESS                   ? "no error"
           : error == CUDA_ERROR_OUT_OF_MEMORY     ? "out of memory"
           : error == CUDA_ERROR_NO_BINARY_FOR_GPU ? "no kernel image is available for execution on the device"
           : error == CUDA_ERROR_INVALID_IMAGE     ? "device kernel image is invalid"
                                                   : "refused by the stand-in driver";
  return CUDA_SUCCESS;
}
