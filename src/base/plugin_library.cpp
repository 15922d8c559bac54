#include "base/plugin_library.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdarg>
#include <cstdio>

#include "base/log.hpp"

namespace tutti {
namespace {

PluginLibrary open_file(const std::string& name) {
  void* const handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  return {handle, handle != nullptr ? "" : quote(dlerror())};  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace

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
  log::write(ours, text("plugin: {}", quote(message.data())));
}

PluginLibrary open_plugin_library(std::string_view kind, const std::string& wanted) {
  if (wanted.empty()) return open_file(text("libnccl-{}.so", kind));
  PluginLibrary library = open_file(wanted);
  const bool is_short_name = wanted.find('/') == std::string::npos && !wanted.ends_with(".so");
  return library.handle == nullptr && is_short_name ? open_file(text("libnccl-{}-{}.so", kind, wanted)) : library;
}

}  // namespace tutti
