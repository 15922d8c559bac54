// One of NCCL's network plugins, with its versions made alike.
#pragma once
#include <array>
#include <optional>
#include <span>
#include <vector>

#include "base/error.hpp"
#include "transport/net/adapters.hpp"
#include "transport/net/plugin/abi.hpp"

namespace tutti {

/// A call into the plugin has failed.
struct PluginFailure : Error {
  using Error::Error;
};

/// Loaded, but not started.
struct LoadedPlugin {
  const net_abi::Table* table = nullptr;  ///< Null if there is none.
  int version = 0;
  std::string problem;  ///< Why not. Empty if nobody asked for one.

  std::string name() const { return table->name != nullptr ? table->name : ""; }
};

/// The first in NCCL_NET_PLUGIN's list, or else libnccl-net.so, that loads and has the name that NCCL_NET asks for.
LoadedPlugin load_net_plugin(const Settings& settings);

/// One communicator's use of a plugin. Each method is one call into it, and throws a PluginFailure if that fails.
/// Those that return a pointer, but for listen() and registrations, return null for "try again".
class NetPlugin {
 public:
  using Handle = std::array<std::uint64_t, net_abi::kHandleBytes / sizeof(std::uint64_t)>;

  struct Port {
    Adapter adapter;
    int memory_kinds = 0;
    bool forces_flush = false;
    bool needs_device_code = false;
  };

  NetPlugin(const LoadedPlugin& loaded, std::uint64_t hash, const Settings& settings);
  NetPlugin(const NetPlugin&) = delete;
  NetPlugin& operator=(const NetPlugin&) = delete;
  ~NetPlugin();

  /// By the plugin's device number.
  std::vector<Port> ports() const;

  void* listen(int port, Handle& handle);
  /// The plugin may keep its progress in `handle`, so every try must pass the same.
  void* connect(int port, Handle& handle);
  void* accept(void* listener);

  /// `dma_buf` may be empty.
  void* register_memory(void* comm, std::span<std::byte> memory, bool on_gpu, const Descriptor& dma_buf);

  void* send(void* comm, std::span<std::byte> data, void* key);
  void* receive(void* comm, std::span<std::byte> room, void* key);
  /// Null if there is nothing to wait for.
  void* flush(void* comm, std::span<std::byte> data, void* key);
  /// The bytes moved, once the request is complete. It must not be used again then.
  std::optional<std::size_t> test(void* request);

  /// For the calls that release something, whose failure nobody can act on.
  const net_abi::Table& table() const { return table_; }

 private:
  void start_once();

  const net_abi::Table& table_;
  int version_;
  net_abi::Config config_;
  void* context_ = nullptr;
};

}  // namespace tutti
