#include "transport/net/plugin/factory.hpp"

#include <algorithm>

#include "transport/net/plugin/plugin_transport.hpp"

namespace tutti {
namespace {

/// Containers carry plugins for InfiniBand too. Verbs takes fewer crossings and heals, so there it wins unless asked.
LoadedPlugin wanted_plugin(const Settings& settings) {
  const TransportFactory* const requested = requested_transport(settings);
  if (requested != nullptr && requested != &kPluginFactory) return {};
  LoadedPlugin loaded = load_net_plugin(settings);
  const bool is_asked_for = !settings.net_plugin.empty() || !settings.net.empty();
  const bool is_present = loaded.table != nullptr || !loaded.problem.empty();
  if (is_present && !is_asked_for && !nearest_adapters(find_adapters(settings).adapters, {}).empty()) return {};
  return loaded;
}

std::string title_of(const Settings& settings) {
  const std::string& wanted = settings.net_plugin.empty() ? settings.net : settings.net_plugin;
  return text("the network plugin {}", quote(wanted.empty() ? "libnccl-net.so" : wanted));
}

TransportOffer offer(Device& device, const Settings& settings) {
  const LoadedPlugin loaded = wanted_plugin(settings);
  if (loaded.table == nullptr)
    return {.found = loaded.problem.empty() ? "none" : loaded.problem,
            .expected = loaded.problem.empty() ? "" : title_of(settings)};
  const auto open = [&device, loaded](const NetContext& context, std::span<const Bytes>) {
    return make_plugin_transport(context, device, loaded);
  };
  return {.open = open, .for_peers = loaded.name(), .expected = title_of(settings)};
}

std::string conflict(std::span<const Bytes> offers, const TransportFactory::DescribeRank& describe_rank) {
  const auto other = std::ranges::find_if(offers, [&](const Bytes& name) { return name != offers[0]; });
  if (other == offers.end()) return {};
  return text("{} has the plugin {} but {} has {}", describe_rank(0), quote(offers[0]),
              describe_rank(static_cast<int>(other - offers.begin())), quote(*other));
}

/// It does not start the plugin.
TransportSurvey survey(const Settings& settings) {
  const LoadedPlugin loaded = wanted_plugin(settings);
  if (loaded.table == nullptr && loaded.problem.empty()) return {.usable = false};
  const bool usable = loaded.table != nullptr;
  const std::string detail = usable ? text("{}, version {}", quote(loaded.name()), loaded.version) : loaded.problem;
  return {.usable = usable,
          .adapters = {{"plugin", detail, usable}},
          .summary = text("{}: {}", title_of(settings), detail),
          .fix = "Put it on LD_LIBRARY_PATH, or set NCCL_NET_PLUGIN=none",
          .locks_memory = true};
}

}  // namespace

constinit const TransportFactory kPluginFactory{
    .name = "plugin",
    .title = "a plugin",
    .net_name = "Plugin",
    .hardware = "network plugin",
    // Estimates for a 400 Gb/s adapter. A put takes three crossings.
    .costs = {.launch = 2,
              .crossing = 30,
              .semaphore = 30,
              .link_rate = 46'000,
              .block_rate = 60'000,
              .memory_rate = 3'000'000,
              .message = 1},
    .offer = offer,
    .conflict = conflict,
    .survey = survey,
};

}  // namespace tutti
