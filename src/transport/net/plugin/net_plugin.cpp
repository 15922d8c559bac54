#include "transport/net/plugin/net_plugin.hpp"

#include <dlfcn.h>

#include <map>
#include <mutex>

#include "base/immortal.hpp"
#include "base/settings_table.hpp"

namespace tutti {
namespace {

/// NCCL starts and ends plugins under a lock, so they need not have their own.
struct StartedPlugins {
  std::mutex mutex;
  std::map<const net_abi::Table*, ncclResult_t> once;  // Up to version 10, a process starts a plugin once.
};

void check_plugin(ncclResult_t result, std::string_view call) {
  if (result != ncclSuccess)
    throw PluginFailure(ncclSystemError, text("the plugin's {} failed with error {}", call, static_cast<int>(result)));
}

ncclResult_t ignore_event(void** /*event*/, int /*type*/, void* /*parent*/, std::int64_t /*plugin*/, void* /*data*/) {
  return ncclSuccess;
}

LoadedPlugin load_one(const std::string& wanted, const std::string& net_name) {
  const PluginLibrary library = open_plugin_library("net", wanted);
  if (library.handle == nullptr) return {.problem = text("it cannot be loaded: {}", library.problem)};
  for (int version = net_abi::kNewestVersion; version >= net_abi::kOldestVersion; --version) {
    const void* const table = dlsym(library.handle, text("ncclNetPlugin_v{}", version).c_str());
    if (table == nullptr) continue;
    const LoadedPlugin loaded{static_cast<const net_abi::Table*>(table), version};
    if (net_name.empty() || equal_ignoring_case(net_name, loaded.name())) return loaded;
    return {.problem = text("the one that was found is named {}, not {}", quote(loaded.name()), quote(net_name))};
  }
  return {.problem = text("it has none of ncclNetPlugin_v{} to v{}", net_abi::kOldestVersion, net_abi::kNewestVersion)};
}

template <class Properties>
NetPlugin::Port port_from(const Properties& properties, int number) {
  return {.adapter = {.name = properties.name != nullptr ? properties.name : "",
                      .port = number,
                      .link_layer = LinkLayer::InfiniBand,  // Whatever it is, all of a plugin's are alike.
                      .location = properties.pci_path != nullptr ? locate_pci(properties.pci_path) : PciLocation{},
                      .megabits = properties.megabits},
          .memory_kinds = properties.memory_kinds,
          .needs_device_code = properties.device_code != 0};
}

}  // namespace

LoadedPlugin load_net_plugin(const Settings& settings) {
  const std::string net_name = equal_ignoring_case(settings.net, "Plugin") ? "" : settings.net;
  if (settings.net_plugin.empty() && settings.is_set("NCCL_NET_PLUGIN"))
    return {.problem = settings.net.empty() ? "" : "NCCL_NET_PLUGIN is none"};
  if (settings.net_plugin.empty()) {
    const bool is_absent = settings.net.empty() && open_plugin_library("net", "").handle == nullptr;
    return is_absent ? LoadedPlugin{} : load_one("", net_name);
  }
  LoadedPlugin loaded;
  for (const std::string_view wanted : split(settings.net_plugin, ","))
    if (loaded.table == nullptr) loaded = load_one(std::string(wanted), net_name);
  return loaded;
}

NetPlugin::NetPlugin(const LoadedPlugin& loaded, std::uint64_t hash, const Settings& settings)
    : table_(*loaded.table), version_(loaded.version), config_{settings.traffic_class.value_or(-1)} {
  const std::lock_guard lock(immortal<StartedPlugins>().mutex);
  if (version_ <= 10)
    start_once();
  else
    check_plugin(table_.init(&context_, hash, &config_, log_for_plugin, ignore_event), "init");
}

void NetPlugin::start_once() {
  const auto [entry, is_new] = immortal<StartedPlugins>().once.try_emplace(&table_);
  if (is_new)
    entry->second = version_ == 10 ? table_.init_v10(log_for_plugin, ignore_event) : table_.init_v9(log_for_plugin);
  check_plugin(entry->second, "init");
}

NetPlugin::~NetPlugin() {
  const std::lock_guard lock(immortal<StartedPlugins>().mutex);
  if (version_ >= 11 && table_.finalize != nullptr) table_.finalize(context_);
}

std::vector<NetPlugin::Port> NetPlugin::ports() const {
  int count = 0;
  check_plugin(table_.devices(&count), "devices");
  std::vector<Port> ports;
  for (int number = 0; number < count; ++number) {
    net_abi::PropertiesV8 old{};
    net_abi::Properties properties{};
    check_plugin(version_ == 8 ? table_.properties_v8(number, &old) : table_.properties(number, &properties),
                 "getProperties");
    ports.push_back(version_ == 8 ? port_from(old, number) : port_from(properties, number));
    ports.back().forces_flush = properties.forces_flush != 0;
  }
  return ports;
}

void* NetPlugin::listen(int port, Handle& handle) {
  void* listener = nullptr;
  check_plugin(version_ <= 10 ? table_.listen_v10(port, handle.data(), &listener)
                              : table_.listen(context_, port, handle.data(), &listener),
               "listen");
  return listener;
}

void* NetPlugin::connect(int port, Handle& handle) {
  void *comm = nullptr, *offload = nullptr;
  check_plugin(version_ <= 9    ? table_.connect_v9(port, handle.data(), &comm, &offload)
               : version_ == 10 ? table_.connect_v10(port, &config_, handle.data(), &comm, &offload)
                                : table_.connect(context_, port, handle.data(), &comm, &offload),
               "connect");
  return comm;
}

void* NetPlugin::accept(void* listener) {
  void *comm = nullptr, *offload = nullptr;
  check_plugin(table_.accept(listener, &comm, &offload), "accept");
  return comm;
}

void* NetPlugin::register_memory(void* comm, std::span<std::byte> memory, bool on_gpu, const Descriptor& dma_buf) {
  const int kind = on_gpu ? net_abi::kGpuMemory : net_abi::kHostMemory;
  void* key = nullptr;
  if (!dma_buf || table_.register_dma_buf == nullptr ||
      table_.register_dma_buf(comm, memory.data(), memory.size(), kind, 0, dma_buf.get(), &key) != ncclSuccess)
    check_plugin(table_.register_memory(comm, memory.data(), memory.size(), kind, &key), "regMr");
  return key;
}

void* NetPlugin::send(void* comm, std::span<std::byte> data, void* key) {
  void* request = nullptr;
  check_plugin(version_ == 8   ? table_.send_v8(comm, data.data(), static_cast<int>(data.size()), 0, key, &request)
               : version_ == 9 ? table_.send_v9(comm, data.data(), data.size(), 0, key, &request)
                               : table_.send(comm, data.data(), data.size(), 0, key, nullptr, &request),
               "isend");
  return request;
}

void* NetPlugin::receive(void* comm, std::span<std::byte> room, void* key) {
  void *data = room.data(), *event = nullptr, *request = nullptr;
  std::size_t size = room.size();
  int tag = 0, narrow_size = static_cast<int>(size);
  check_plugin(version_ == 8   ? table_.receive_v8(comm, 1, &data, &narrow_size, &tag, &key, &request)
               : version_ == 9 ? table_.receive_v9(comm, 1, &data, &size, &tag, &key, &request)
                               : table_.receive(comm, 1, &data, &size, &tag, &key, &event, &request),
               "irecv");
  return request;
}

void* NetPlugin::flush(void* comm, std::span<std::byte> data, void* key) {
  void *start = data.data(), *request = nullptr;
  int size = static_cast<int>(data.size());
  check_plugin(table_.flush(comm, 1, &start, &size, &key, &request), "iflush");
  return request;
}

std::optional<std::size_t> NetPlugin::test(void* request) {
  int done = 0;
  std::array<int, 8> sizes{};  // NCCL passes room for a whole group of receives.
  check_plugin(table_.test(request, &done, sizes.data()), "test");
  return done != 0 ? std::optional<std::size_t>(sizes[0]) : std::nullopt;
}

}  // namespace tutti
