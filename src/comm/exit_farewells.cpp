#include "comm/exit_farewells.hpp"

#include <unistd.h>

#include <cstdlib>
#include <set>

#include "base/immortal.hpp"

namespace tutti {
namespace {

struct OpenEngines {
  OpenEngines() { on_exit(&close_all, this); }

  static void close_all(int status, void* self) {
    auto& open = *static_cast<OpenEngines*>(self);
    if (status != 0 || getpid() != open.process) return;  // A forked child has none of their threads.
    const std::lock_guard lock(open.mutex);
    for (const std::weak_ptr<Engine>& each : open.engines) {
      if (const std::shared_ptr<Engine> engine = each.lock()) {
        engine->device_comms().close();
        engine->await_delivery();
      }
    }
  }

  const pid_t process = getpid();
  std::mutex mutex;
  std::set<std::weak_ptr<Engine>, std::owner_less<>> engines;
};

}  // namespace

void close_at_clean_exit(const std::shared_ptr<Engine>& engine) {
  auto& open = immortal<OpenEngines>();
  const std::lock_guard lock(open.mutex);
  std::erase_if(open.engines, std::mem_fn(&std::weak_ptr<Engine>::expired));
  open.engines.insert(engine);
}

}  // namespace tutti
