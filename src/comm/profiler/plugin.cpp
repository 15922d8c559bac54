#include "comm/profiler/plugin.hpp"

#include <dlfcn.h>

#include <atomic>

#include "base/log.hpp"
#include "base/plugin_library.hpp"
#include "base/settings_table.hpp"

namespace tutti {
namespace {

constexpr int kKernelStopState = 22;

/// One for the process, as in NCCL: a plugin keeps the address that any of its contexts was given.
int activation_mask = 0;

void* open_library(const std::string& wanted) {
  const PluginLibrary library = open_plugin_library("profiler", wanted);
  if (library.handle == nullptr && !wanted.empty())
    log::alert_once(text("the profiler plugin {} cannot be loaded: {}", quote(wanted), library.problem));
  return library.handle;
}

}  // namespace

/// ncclProfiler_t.
struct ProfilerPlugin::Table {
  const char* name;
  union {
    ncclResult_t (*init)(void** context, std::uint64_t hash, int* mask, const char* name, int hosts, int ranks,
                         int rank, PluginLogger logger);
    ncclResult_t (*init_v4)(void** context, int* mask, const char* name, std::uint64_t hash, int hosts, int ranks,
                            int rank, PluginLogger logger);
  };
  ncclResult_t (*start_event)(void* context, void** handle, ProfilerEvent* event);
  ncclResult_t (*stop_event)(void* handle);
  ncclResult_t (*record_event_state)(void* handle, int state, std::uint64_t* argument);
  ncclResult_t (*finalize)(void* context);
};

std::unique_ptr<ProfilerPlugin> ProfilerPlugin::open(const std::string& wanted, const Identity& identity) {
  void* const library = equal_ignoring_case(wanted, "none") ? nullptr : open_library(wanted);
  if (library == nullptr) return nullptr;
  const std::string name = quote(wanted.empty() ? "libnccl-profiler.so" : wanted);
  for (int version = 6; version >= 4; --version) {
    const auto* const table = static_cast<const Table*>(dlsym(library, text("ncclProfiler_v{}", version).c_str()));
    if (table == nullptr) continue;
    const auto [hash, own_name, hosts, ranks, rank] = identity;
    void* context = nullptr;
    const ncclResult_t result =
        version == 4 ? table->init_v4(&context, &activation_mask, own_name, hash, hosts, ranks, rank, log_for_plugin)
                     : table->init(&context, hash, &activation_mask, own_name, hosts, ranks, rank, log_for_plugin);
    if (result == ncclSuccess) return std::make_unique<ProfilerPlugin>(*table, version, context, rank);
    log::alert_once(text("the profiler plugin {} failed to start, with error {}", name, static_cast<int>(result)));
    return nullptr;
  }
  log::alert_once(text("the profiler plugin {} is not used: it has none of ncclProfiler_v4, v5 and v6", name));
  return nullptr;
}

ProfilerPlugin::~ProfilerPlugin() {
  if (context_ != nullptr) table_.finalize(context_);  // A plugin that has turned itself off leaves it null.
}

int ProfilerPlugin::mask() { return std::atomic_ref(activation_mask).load(std::memory_order_relaxed); }

void* ProfilerPlugin::start(ProfilerEvent event) const {
  void* handle = nullptr;
  event.rank = rank_;
  table_.start_event(context_, &handle, &event);
  return handle;
}

void ProfilerPlugin::stop(void* handle) const {
  if (handle != nullptr) table_.stop_event(handle);
}

void ProfilerPlugin::stop_kernel(void* handle, std::uint64_t nanoseconds) const {
  if (handle != nullptr) table_.record_event_state(handle, kKernelStopState, &nanoseconds);
  stop(handle);
}

}  // namespace tutti
