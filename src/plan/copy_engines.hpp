// Whether a communicator leaves its large copying collectives, sends and receives to the copy engines.
#pragma once
#include "protocols/resources/resources.hpp"

namespace tutti {

enum class CopyEngines : std::uint8_t { Unavailable, OnRequest, Preferred };

/// Collective, before any call. Each rank votes for its setting or, without one, for what it measures: some boards take
/// a kernel's stores to the host at a sixth of an engine's rate. Unless they are Unavailable, it opens
/// Resources::copy_staging.
CopyEngines agree_on_copy_engines(Resources& resources, const Settings& settings, const Fault& fault);

}  // namespace tutti
