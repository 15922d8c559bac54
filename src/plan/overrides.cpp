#include "plan/overrides.hpp"

#include <algorithm>
#include <set>

#include "base/log.hpp"
#include "base/settings_sources.hpp"
#include "base/text_file.hpp"
#include "protocols/resources/resources.hpp"
#include "transport/bootstrap/wire.hpp"

namespace tutti {
namespace {

/// Not name_of's words, which are free to change.
const char* profile_name(LinkClass link) {
  switch (link) {
    case LinkClass::SharedGpu:
      return "shared-gpu";
    case LinkClass::NvLink:
      return "nvlink";
    case LinkClass::Pcie:
      return "pcie";
    case LinkClass::HostMemory:
      return "host-memory";
    case LinkClass::Cpu:
      return "cpu";
    case LinkClass::Network:
      break;
  }
  return "none";
}

std::string cpu_model() {
  const std::string all = read_file("/proc/cpuinfo", 16 << 20).value_or("");
  const std::size_t colon = all.find(':', all.find("model name"));
  if (colon == std::string::npos) return "CPU";
  const std::string_view model = trimmed(std::string_view(all).substr(colon + 1, all.find('\n', colon) - colon));
  return model.empty() ? "CPU" : std::string(model);
}

/// A profile that holds the one tuning for `layout`, or none.
Profile part_for(const Layout& layout, const std::string& path) {
  Profile profile = read_profile(path);
  const auto found = std::ranges::find(profile, layout, &Tuning::layout);
  if (found == profile.end()) {
    log::alert_once(text("skipping the profile {}, which was not measured on this layout ({}){}. `tutti tune` adds one",
                         quote(path), describe(layout),
                         profile.size() == 1 ? text(" but on ({})", describe(profile[0].layout)) : ""));
    return {};
  }
  const auto is_unknown = [](const Rule& rule) { return !rule.algorithm.empty() && !algorithm_named(rule.algorithm); };
  if (const auto unknown = std::ranges::find_if(found->rules, is_unknown); unknown != found->rules.end())
    log::alert_once(text(
        "the profile {}, at layouts[{}].rules[{}]: this release has no algorithm {}. Skipping every "
        "rule with an unknown algorithm",
        quote(path), found - profile.begin(), unknown - found->rules.begin(), quote(unknown->algorithm.substr(0, 80))));
  std::erase_if(found->rules, is_unknown);
  log::info("using {} rules of the profile {}", found->rules.size(), quote(path));
  return {*found};
}

/// What rank 0 tells the others: its part of the profile, or why it has none.
Bytes verdict_on(const Resources& resources, const std::string& path) {
  try {
    return Writer().plain(true).raw(to_json(part_for(layout_of(resources), path))).take();
  } catch (const Error& error) {
    return Writer().plain(false).error({error.code(), text("TUTTI_PROFILE on rank 0: {}", error.what())}).take();
  }
}

}  // namespace

Layout layout_of(const Resources& resources) {
  std::set<std::string> models;
  std::set<std::array<char, 16>> gpus;
  for (int rank = 0; rank < resources.control.size(); ++rank) {
    const DeviceInfo device = info_of(resources.control, rank).device;
    if (device.backend == Backend::Host) break;
    models.emplace(device.model.begin(), std::ranges::find(device.model, '\0'));
    gpus.insert(device.uuid);
  }
  std::string device = models.empty() ? cpu_model() : "";
  for (const std::string& model : models) device += (device.empty() ? "" : " + ") + model;
  return {device,
          resources.control.size(),
          resources.topology.hosts,
          static_cast<int>(gpus.size()),
          resources.topology.neighbours.size() > 1 ? profile_name(resources.neighbour_link().kind) : "none",
          resources.network_name()};
}

Overrides::Overrides(const Resources& resources, const std::string& path, const Fault& fault) {
  if (!resources.topology.has_profile) return;
  const Bytes verdict =
      resources.control.all_gather(resources.control.rank() == 0 ? verdict_on(resources, path) : "", fault)[0];
  Reader reader(verdict);
  if (!reader.flag()) {
    const Error error = reader.error();
    log::alert_once(error.what());
    throw Error(error);
  }
  for (Tuning& tuning : parse_profile(reader.rest(), "from rank 0")) rules_ = std::move(tuning.rules);
  for (const Rule& rule : rules_) preferred_.push_back(algorithm_named(rule.algorithm));
}

Overrides::Choice Overrides::find(const PlanRequest& request) const {
  const auto rule = std::ranges::find_if(rules_, [&](const Rule& one) {
    return one.kind == request.kind && one.in_windows == request.in_windows && one.min_bytes <= request.bytes &&
           request.bytes <= one.max_bytes;
  });
  return rule == rules_.end() ? Choice{} : Choice{preferred_[rule - rules_.begin()], rule->max_blocks};
}

}  // namespace tutti
