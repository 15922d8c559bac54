#include "comm/profiler/plugin.hpp"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>

#include "base/log.hpp"
#include "base/settings_table.hpp"

namespace tutti {
namespace {

using Logger = void (*)(int level, unsigned long flags, const char* file, int line, const char* format, ...);
constexpr int kKernelStopState = 22;

/// One for the process, as in NCCL: a plugin keeps the address that any of its contexts was given.
int activation_mask = 0;

// NOLINTNEXTLINE(cert-dcl50-cpp): NCCL's signature.
void log_for_plugin(int level, unsigned long /*flags*/, const char* /*file*/, int /*line*/, const char* format, ...) {
  const LogLevel ours = level <= 1   ? LogLevel::Version
                        : level == 2 ? LogLevel::Warn
                        : level <= 4 ? LogLevel::Info
                                     : LogLevel::Trace;
  if (!log::enabled(ours)) return;
  std::array<char, 2048> message{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message.data(), message.size(), format, arguments);  // NOLINT(clang-analyzer-valist.Uninitialized)
  va_end(arguments);
  log::write(ours, text("profiler: {}", quote(message.data())));
}

/// It is never closed, since a plugin may leave threads behind.
void* open_library(const std::string& wanted) {
  constexpr int kFlags = RTLD_NOW | RTLD_LOCAL;
  if (void* const library = dlopen(wanted.empty() ? "libnccl-profiler.so" : wanted.c_str(), kFlags)) return library;
  if (wanted.empty()) return nullptr;
  const std::string reason = dlerror();  // NOLINT(concurrency-mt-unsafe)
  void* const library =
      wanted.find('/') == std::string::npos ? dlopen(text("libnccl-profiler-{}.so", wanted).c_str(), kFlags) : nullptr;
  if (library == nullptr)
    log::alert_once(text("the profiler plugin {} cannot be loaded: {}", quote(wanted), quote(reason)));
  return library;
}

}  // namespace

/// ncclProfiler_t.
struct ProfilerPlugin::Table {
  const char* name;
  union {
    ncclResult_t (*init)(void** context, std::uint64_t hash, int* mask, const char* name, int hosts, int ranks,
                         int rank, Logger logger);
    ncclResult_t (*init_v4)(void** context, int* mask, const char* name, std::uint64_t hash, int hosts, int ranks,
                            int rank, Logger logger);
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
