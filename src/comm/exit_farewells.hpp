// A program may end without destroying its device communicators. If its exit status is 0, that is no death.
#pragma once
#include "comm/engine.hpp"

namespace tutti {

/// Has a clean exit of this process close the engine's device communicators, as destroying the communicator would.
void close_at_clean_exit(const std::shared_ptr<Engine>& engine);

}  // namespace tutti
