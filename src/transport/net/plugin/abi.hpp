// The layouts of NCCL's network plugin interface, versions 8 to 12.
#pragma once
#include <nccl.h>

#include <cstddef>
#include <cstdint>

#include "base/plugin_library.hpp"

namespace tutti::net_abi {

inline constexpr int kOldestVersion = 8;
inline constexpr int kNewestVersion = 12;
inline constexpr std::size_t kHandleBytes = 128;

/// Kinds of memory, as bits.
inline constexpr int kHostMemory = 1;
inline constexpr int kGpuMemory = 2;
inline constexpr int kDmaBuf = 4;

struct Config {
  int traffic_class = -1;
};

struct PropertiesV8 {
  const char* name;
  const char* pci_path;
  std::uint64_t guid;
  int memory_kinds;
  int registrations_are_global;
  int megabits;
  int port;
  float latency;
  int most_connections;
  int most_grouped_receives;
  int device_code;  ///< Zero unless kernels must run the plugin's code.
  int device_code_version;
};

/// From version 9 on.
struct Properties {
  const char* name;
  const char* pci_path;
  std::uint64_t guid;
  int memory_kinds;
  int registrations_are_global;
  int forces_flush;
  int megabits;
  int port;
  float latency;
  int most_connections;
  int most_grouped_receives;
  int device_code;
  int device_code_version;
  std::byte rest[128];  ///< Room for the fields that differ by version, none of which we read.
};

using ProfilerCallback = ncclResult_t (*)(void** event, int type, void* parent, std::int64_t plugin, void* data);

/// ncclNet_t. A member with a version in its name holds up to that one. An older table ends sooner.
struct Table {
  const char* name;
  union {
    ncclResult_t (*init)(void** context, std::uint64_t hash, Config* config, PluginLogger, ProfilerCallback);
    ncclResult_t (*init_v10)(PluginLogger, ProfilerCallback);
    ncclResult_t (*init_v9)(PluginLogger);
  };
  ncclResult_t (*devices)(int* count);
  union {
    ncclResult_t (*properties)(int device, Properties* properties);
    ncclResult_t (*properties_v8)(int device, PropertiesV8* properties);
  };
  union {
    ncclResult_t (*listen)(void* context, int device, void* handle, void** listener);
    ncclResult_t (*listen_v10)(int device, void* handle, void** listener);
  };
  union {
    ncclResult_t (*connect)(void* context, int device, void* handle, void** comm, void** offload);
    ncclResult_t (*connect_v10)(int device, Config* config, void* handle, void** comm, void** offload);
    ncclResult_t (*connect_v9)(int device, void* handle, void** comm, void** offload);
  };
  ncclResult_t (*accept)(void* listener, void** comm, void** offload);
  ncclResult_t (*register_memory)(void* comm, void* data, std::size_t size, int kind, void** key);
  ncclResult_t (*register_dma_buf)(void* comm, void* data, std::size_t size, int kind, std::uint64_t offset, int fd,
                                   void** key);
  ncclResult_t (*deregister_memory)(void* comm, void* key);
  union {
    ncclResult_t (*send)(void* comm, void* data, std::size_t size, int tag, void* key, void* event, void** request);
    ncclResult_t (*send_v9)(void* comm, void* data, std::size_t size, int tag, void* key, void** request);
    ncclResult_t (*send_v8)(void* comm, void* data, int size, int tag, void* key, void** request);
  };
  union {
    ncclResult_t (*receive)(void* comm, int count, void** data, std::size_t* sizes, int* tags, void** keys,
                            void** events, void** request);
    ncclResult_t (*receive_v9)(void* comm, int count, void** data, std::size_t* sizes, int* tags, void** keys,
                               void** request);
    ncclResult_t (*receive_v8)(void* comm, int count, void** data, int* sizes, int* tags, void** keys, void** request);
  };
  ncclResult_t (*flush)(void* comm, int count, void** data, int* sizes, void** keys, void** request);
  ncclResult_t (*test)(void* request, int* done, int* sizes);
  ncclResult_t (*close_sender)(void* comm);
  ncclResult_t (*close_receiver)(void* comm);
  ncclResult_t (*close_listener)(void* listener);
  void* for_device_code[2];
  void* make_virtual_device;
  ncclResult_t (*finalize)(void* context);  ///< From version 11 on.
};

}  // namespace tutti::net_abi
