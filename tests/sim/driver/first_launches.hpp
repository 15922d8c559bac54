#pragma once
#include "api.hpp"

namespace sim {

/// For watch_first_launches(). Call it before each launch, without the driver's lock.
void linger_if_first(CUstream handle);

}  // namespace sim
