// NCCL's interface for profiler plugins, versions 4 to 6, as far as Tutti's events use it.
#pragma once
#include <nccl.h>

#include <cstdint>
#include <memory>
#include <string>

namespace tutti {

/// Each is a bit of the mask in which a plugin asks for events.
enum ProfilerEventType : std::uint16_t {
  kGroupEvent = 1 << 0,
  kCollectiveEvent = 1 << 1,
  kTransferEvent = 1 << 2,
  kKernelEvent = 1 << 6,
  kGroupApiEvent = 1 << 8,  ///< These three came with version 5.
  kCollectiveApiEvent = 1 << 9,
  kTransferApiEvent = 1 << 10,
};

/// ncclProfilerEventDescr_t. Version 4 reads only the first byte of `type`, and no `group`.
struct ProfilerEvent {
  struct GroupApi {
    bool is_captured;
    int depth;
  };
  struct CollectiveApi {
    const char* function;
    std::size_t count;
    const char* type;
    int root;
    void* stream;
    bool is_captured;
  };
  struct TransferApi {
    const char* function;
    std::size_t count;
    const char* type;
    void* stream;
    bool is_captured;
  };
  struct Collective {
    std::uint64_t sequence;  ///< Among calls of the same function.
    const char* function;
    const void* input;
    void* output;
    std::size_t count;
    int root;
    const char* type;
    std::uint8_t channels;
    std::uint8_t warps;
    const char* algorithm;
    const char* protocol;
    void* group;
  };
  struct Transfer {
    const char* function;
    const void* buffer;
    const char* type;
    std::size_t count;
    int peer;
    std::uint8_t channels;
    void* group;
  };
  struct KernelChannel {
    std::uint8_t channel;
    std::uint64_t start_nanoseconds;
  };

  std::uint64_t type = 0;
  void* parent = nullptr;
  int rank = 0;
  union {
    std::uint64_t largest[12]{};  // Of any version, in case a plugin copies the whole.
    GroupApi group_api;
    CollectiveApi collective_api;
    TransferApi transfer_api;
    Collective collective;
    Transfer transfer;
    KernelChannel kernel;
  };
};

/// A plugin's context for one rank of one communicator. What the plugin returns from an event is ignored, as by NCCL.
class ProfilerPlugin {
 public:
  struct Identity {
    std::uint64_t hash;
    const char* name;  ///< It must outlive the plugin. May be null.
    int hosts;
    int ranks;
    int rank;
  };

  /// `wanted` is NCCL_PROFILER_PLUGIN. Null if there is no plugin. One that was named and cannot be used gets a
  /// warning.
  static std::unique_ptr<ProfilerPlugin> open(const std::string& wanted, const Identity& identity);

  struct Table;
  ProfilerPlugin(const Table& table, int version, void* context, int rank)
      : table_(table), version_(version), context_(context), rank_(rank) {}
  ProfilerPlugin(const ProfilerPlugin&) = delete;
  ProfilerPlugin& operator=(const ProfilerPlugin&) = delete;
  ~ProfilerPlugin();

  bool has_api_events() const { return version_ >= 5; }
  /// The plugin may change it at any time.
  static int mask();

  /// Null if the plugin does not want this one.
  void* start(ProfilerEvent event) const;
  void stop(void* handle) const;
  void stop_kernel(void* handle, std::uint64_t nanoseconds) const;

 private:
  const Table& table_;
  int version_;
  void* context_;
  int rank_;
};

}  // namespace tutti
