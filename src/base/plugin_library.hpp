// What NCCL's plugins of every kind have in common.
#pragma once
#include <string>
#include <string_view>

namespace tutti {

/// ncclDebugLogger_t.
using PluginLogger = void (*)(int level, unsigned long flags, const char* file, int line, const char* format, ...);
void log_for_plugin(int level, unsigned long flags, const char* file, int line, const char* format, ...);

struct PluginLibrary {
  void* handle = nullptr;  ///< It is never closed, since a plugin may leave threads behind.
  std::string problem;     ///< Why there is none, quoted.
};

/// Tries `wanted`, then libnccl-KIND-WANTED.so. With nothing wanted, it tries libnccl-KIND.so.
PluginLibrary open_plugin_library(std::string_view kind, const std::string& wanted);

}  // namespace tutti
