// What the test program offers to the plugin that it loads.
#pragma once
#include "comm/profiler/plugin.hpp"

using Logger = void (*)(int level, unsigned long flags, const char* file, int line, const char* format, ...);

extern "C" {
ncclResult_t record_init(void** context, int* mask, tutti::ProfilerPlugin::Identity identity, Logger log);
ncclResult_t record_start(void* context, void** handle, tutti::ProfilerEvent* event);
ncclResult_t record_stop(void* handle);
ncclResult_t record_state(void* handle, int state, const std::uint64_t* argument);
ncclResult_t record_finalize(void* context);
}
