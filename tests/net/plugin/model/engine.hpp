// Makes the copies between GPU memory that the plugins queue.
#pragma once
#include "fabric.hpp"

namespace tutti::model {

/// Maps exported GPU memory until the process ends, and returns the engine's address of it. The engine runs from then.
std::uint32_t give_to_engine(Queues& queues, int descriptor, std::size_t bytes);
void stop_engine(Queues& queues);

}  // namespace tutti::model
