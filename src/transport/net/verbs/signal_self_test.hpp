#pragma once
#include "transport/net/verbs/rail.hpp"

namespace tutti {

/// For a basic adapter: sends a signal message from the port to itself, and throws unless it arrives intact.
void test_signals(const Rail& rail, const Settings& settings);

}  // namespace tutti
