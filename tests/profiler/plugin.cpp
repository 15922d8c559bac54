// A profiler plugin of one VERSION, which passes every call on to the test program that loaded it.
#include "recording.hpp"

#define TABLE_NAME(version) ncclProfiler_v##version
#define TABLE_OF(version) TABLE_NAME(version)

namespace {

#if VERSION == 4
ncclResult_t init(void** context, int* mask, const char* name, std::uint64_t hash, int hosts, int ranks, int rank,
                  Logger log) {
#else
ncclResult_t init(void** context, std::uint64_t hash, int* mask, const char* name, int hosts, int ranks, int rank,
                  Logger log) {
#endif
  return record_init(context, mask, {hash, name, hosts, ranks, rank}, log);
}

}  // namespace

struct RecordingTable {
  const char* name = "recording";
  decltype(&::init) init = ::init;
  decltype(&record_start) start = record_start;
  decltype(&record_stop) stop = record_stop;
  decltype(&record_state) state = record_state;
  decltype(&record_finalize) finalize = record_finalize;
};

extern "C" const RecordingTable TABLE_OF(VERSION){};
