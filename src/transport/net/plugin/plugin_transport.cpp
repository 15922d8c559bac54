#include "transport/net/plugin/plugin_transport.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/log.hpp"
#include "transport/net/plugin/receiver.hpp"
#include "transport/net/plugin/self_test.hpp"
#include "transport/net/plugin/sender.hpp"
#include "transport/topology/topology_file.hpp"

namespace tutti {
namespace {

constexpr int kMostAttempts = 3;

/// GPUs with the same nearest ports take turns. A process that sees one GPU knows only its place among the host's
/// ranks.
std::size_t turn_of(const Control& control, const DeviceInfo& device) {
  std::size_t position = 0;
  for (int rank = 0; rank < control.rank(); ++rank)
    position += control.identity(rank).host == control.identity(control.rank()).host ? 1 : 0;
  return device.ordinal != 0 ? device.ordinal : position;
}

/// A plugin may name its own file as it starts, which is after the settings were read.
std::string topology_file_now(const Settings& settings) {
  const char* const named = std::getenv("NCCL_TOPO_FILE");  // NOLINT(concurrency-mt-unsafe)
  return named != nullptr ? named : settings.topology_file;
}

class PluginTransport : public Transport {
 public:
  PluginTransport(const NetContext& context, Device& device, const LoadedPlugin& loaded)
      : plugin_(loaded, context.control.hash(), context.settings), port_{plugin_, device}, site_{context, port_} {
    const TopologyFile file(topology_file_now(context.settings));
    const PciLocation gpu = file.locate(device.info());
    const NetPlugin::Port chosen = choose_port(file, gpu);
    port_.number = chosen.adapter.port;
    port_.name = text("the plugin {} on {}", quote(loaded.name()), quote(chosen.adapter.name));
    port_.takes_dma_buf = (chosen.memory_kinds & net_abi::kDmaBuf) != 0;
    port_.needs_flush = chosen.forces_flush || !device.info().gpudirect_ordered;
    PluginSelfTest(port_, context.fault).move_through(Place::Host);
    const std::string obstacle = try_gpudirect(chosen, gpu);
    port_.uses_gpu_memory = obstacle.empty();
    if (context.control.rank() == 0) warn_if_staged(port_.name, device.info(), obstacle, context.settings);
  }

  std::string describe() const override { return port_.uses_gpu_memory ? port_.name + ", GPUDirect" : port_.name; }
  Place payload_place() const override { return port_.uses_gpu_memory ? Place::Device : Place::Host; }

  void register_region(RegionId region, const Memory& memory) override { site_.memories[region] = &memory; }
  void deregister_region(RegionId region) override {
    if (const auto entry = site_.memories.extract(region)) site_.setup.forget(*entry.mapped());
  }

  /// A plugin's connection cannot be fenced, so only one that has carried nothing can be replaced.
  std::unique_ptr<Sender> connect(const Dial& dial, SendQueue& queue) override {
    PluginHistory& history = histories_[dial.peer];
    if (history.has_sent)
      fail(ncclRemoteError, "{} over {} is broken, and a plugin's cannot be healed: {}",
           site_.context.describe_link(dial.peer), port_.name, history.failure);
    if (!history.failure.empty() || history.attempts++ >= kMostAttempts) return nullptr;
    return std::make_unique<PluginSender>(site_, dial, history, queue);
  }

  std::unique_ptr<Receiver> accept(const DataHello& hello, Descriptor socket) override {
    return std::make_unique<PluginReceiver>(site_, receivers_, hello, std::move(socket));
  }

  bool progress() override {
    const std::shared_ptr<void> current = port_.make_current();
    bool active = false;
    for (PluginReceiver* receiver : receivers_) active |= receiver->progress();
    return active;
  }

  void tick() override {
    for (PluginReceiver* receiver : receivers_) receiver->tick();
  }

 private:
  NetPlugin::Port choose_port(const TopologyFile& file, const PciLocation& gpu) const {
    std::vector<NetPlugin::Port> ports = plugin_.ports();
    if (ports.empty()) fail(ncclSystemError, "the plugin finds no adapter");
    std::vector<Adapter> adapters;
    for (NetPlugin::Port& port : ports) {
      if (port.needs_device_code) fail(ncclSystemError, "the plugin needs NCCL's kernels to run code of its own");
      port.adapter.location = file.locate(port.adapter.location);
      adapters.push_back(port.adapter);
    }
    const std::vector<Adapter> nearest = nearest_adapters(adapters, gpu);
    return ports[nearest[turn_of(site_.context.control, port_.device.info()) % nearest.size()].port];
  }

  /// Returns the obstacle, if there is one.
  std::string try_gpudirect(const NetPlugin::Port& chosen, const PciLocation& gpu) const {
    if ((chosen.memory_kinds & (net_abi::kGpuMemory | net_abi::kDmaBuf)) == 0) return "the plugin does not have it";
    std::string obstacle =
        obstacle_to_gpudirect(port_.device.info(), gpu, {&chosen.adapter, 1}, site_.context.settings);
    try {
      if (obstacle.empty()) PluginSelfTest(port_, site_.context.fault).move_through(Place::Device);
    } catch (const Error& error) {
      return text("that failed its self-test: {}", error.what());
    }
    return obstacle;
  }

  NetPlugin plugin_;
  PluginPort port_;
  PluginSite site_;
  std::map<int, PluginHistory> histories_;
  std::set<PluginReceiver*> receivers_;
};

}  // namespace

std::unique_ptr<Transport> make_plugin_transport(const NetContext& context, Device& device,
                                                 const LoadedPlugin& loaded) {
  const std::shared_ptr<void> current = device.make_current();
  try {
    return std::make_unique<PluginTransport>(context, device, loaded);
  } catch (const Error& error) {
    fail(error.code(), "cannot start it: {}", error.what());
  }
}

}  // namespace tutti
