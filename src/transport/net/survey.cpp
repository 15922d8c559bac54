#include "transport/net/survey.hpp"

#include "base/error.hpp"

namespace tutti {
namespace {

NetworkSurvey survey_transports(const Settings& settings) {
  const TransportFactory* const requested = requested_transport(settings);
  const TransportFactory* chosen = nullptr;
  std::vector<std::pair<const TransportFactory*, std::string>> unusable;  // Each with its fix.
  NetworkSurvey all;
  for (const TransportFactory* factory : transports()) {
    const TransportSurvey one = factory->survey != nullptr ? factory->survey(settings) : TransportSurvey{};
    all.adapters.insert(all.adapters.end(), one.adapters.begin(), one.adapters.end());
    if (chosen != nullptr) continue;
    if (!one.usable && !one.adapters.empty()) unusable.emplace_back(factory, one.fix);
    if (requested != nullptr && requested != factory) continue;
    if (!one.summary.empty()) all.reason += (all.reason.empty() ? "" : "; ") + one.summary;
    if (!one.usable) continue;
    chosen = factory;
    all.transport = factory->name;
    all.locks_memory = one.locks_memory;
  }

  if (requested != nullptr && all.reason.empty()) all.reason = text("NCCL_NET is {}", requested->net_name);
  if (chosen != nullptr)
    for (const auto& [factory, fix] : unusable)
      all.problems.push_back(
          {false, text("no {} is usable, so hosts will talk over {}", factory->hardware, chosen->title), fix});
  else if (requested != nullptr)
    all.problems.push_back({true, text("NCCL_NET is {}, but no {} is usable", requested->net_name, requested->hardware),
                            text("Unset NCCL_NET to use {}", fallback_transport().title)});
  return all;
}

}  // namespace

NetworkSurvey survey_network(const Settings& settings) {
  NetworkSurvey survey = survey_transports(settings);
  try {
    survey.interfaces = list_interfaces();
    survey.socket_interface = choose_interface(settings).name;
  } catch (const Error& error) {
    // Every transport sets up its connections over sockets.
    survey.transport.clear();
    survey.locks_memory = false;
    survey.problems.push_back({true, error.what(), "Set NCCL_SOCKET_IFNAME to an interface that is up"});
  }
  return survey;
}

}  // namespace tutti
