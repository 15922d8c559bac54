#include "bench/limits.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

namespace tutti::bench {
namespace {

constexpr std::array kBlockLimits{"TUTTI_MAX_CTAS", "NCCL_MAX_CTAS", "NCCL_MAX_NCHANNELS", "NCCL_MAX_NRINGS"};
constexpr std::array kPathLimits{"NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL",  "NCCL_SHM_DISABLE",
                                 "NCCL_NET",         "NCCL_IB_DISABLE", "NCCL_NET_GDR_LEVEL"};
constexpr std::array kNcclLimits{"NCCL_ALGO",     "NCCL_PROTO",       "NCCL_NTHREADS",
                                 "NCCL_BUFFSIZE", "NCCL_NVLS_ENABLE", "NCCL_MAX_P2P_NCHANNELS"};

std::optional<int> tighter(std::optional<int> one, std::optional<int> other) {
  return one && other ? std::min(one, other) : one ? one : other;
}

std::optional<int> number_in(const Environment& settings, const char* name) {
  const auto found = settings.find(name);
  if (found == settings.end()) return {};
  char* end = nullptr;
  const long long number = std::strtoll(found->second.c_str(), &end, 0);  // As in NCCL, what follows it is ignored.
  if (end == found->second.c_str()) return {};
  return static_cast<int>(std::clamp<long long>(number, INT_MIN, INT_MAX));
}

std::optional<int> ctas_in(const Environment& settings, const char* name) {
  const auto number = number_in(settings, name);
  return number > 0 ? number : std::nullopt;
}

/// As NCCL reads them: -2 is unset, and anything else below 1 is 1.
std::optional<int> channels_in(const Environment& settings) {
  for (const char* name : {"NCCL_MAX_NCHANNELS", "NCCL_MAX_NRINGS"})
    if (const auto number = number_in(settings, name); number && number != -2) return std::max(1, *number);
  return {};
}

std::optional<int> max_ctas(const Environment& settings, const Machine& machine) {
  const auto nccl_ctas = ctas_in(settings, "NCCL_MAX_CTAS");
  const auto tutti_ctas = ctas_in(settings, "TUTTI_MAX_CTAS");
  if (tutti_ctas) return tighter(tutti_ctas, machine.blocks_per_rank);
  return tighter(nccl_ctas ? nccl_ctas : machine.blocks_per_rank, channels_in(settings));
}

}  // namespace

Environment read_settings() {
  Environment settings;
  const auto read = [&](const auto& names) {
    for (const char* name : names)
      if (const char* const value = std::getenv(name); value != nullptr && *value != '\0') settings[name] = value;
  };
  read(kBlockLimits);
  read(kPathLimits);
  read(kNcclLimits);
  return settings;
}

Limits limits_for(const Environment& settings, const Machine& machine) {
  Limits limits{.max_ctas = max_ctas(settings, machine)};
  const auto keep = [&](const auto& names) {
    for (const char* name : names)
      if (settings.contains(name)) limits.variables[name] = settings.at(name);
  };
  keep(kBlockLimits);
  if (limits.max_ctas) {
    limits.variables["NCCL_MAX_CTAS"];
    // A TUTTI_MAX_CTAS that is no number stays, for Tutti to refuse.
    for (auto& [name, value] : limits.variables)
      if (name != "TUTTI_MAX_CTAS" || ctas_in(settings, "TUTTI_MAX_CTAS")) value = std::to_string(*limits.max_ctas);
  }
  keep(kPathLimits);
  keep(kNcclLimits);
  return limits;
}

std::vector<std::string> binding_only_nccl(const Limits& limits) {
  std::vector<std::string> names;
  for (const char* name : kNcclLimits)
    if (limits.variables.contains(name)) names.emplace_back(name);
  return names;
}

}  // namespace tutti::bench
