#include "backend/launcher.hpp"

#include <algorithm>
#include <thread>

namespace tutti {

void wait_until_idle(Launcher& launcher, const Fault* fault) {
  using namespace std::chrono_literals;
  for (auto nap = 10us; !launcher.idle() && (fault == nullptr || !fault->raised()); nap = std::min(2 * nap, 2000us))
    std::this_thread::sleep_for(nap);
}

}  // namespace tutti
