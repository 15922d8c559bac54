#include "shim/config.hpp"

#include "base/log.hpp"

namespace tutti {
namespace {

constexpr int kUnset = NCCL_CONFIG_UNDEF_INT;
constexpr int kNoTrafficClass = -1;
constexpr int kMixedGraphs = 2;  ///< graphUsageMode's default. 0 promises no graph, and 1 a single one.
constexpr std::size_t kMaxNameBytes = 256;

/// Unsets what is newer than the caller's version, since such a field may lie in what was padding to the caller.
ncclConfig_t without_newer_fields(ncclConfig_t config) {
  const auto predates = [&](unsigned minor) { return config.version < NCCL_VERSION(2, minor, 0); };
  if (predates(17)) {
    config.minCTAs = config.maxCTAs = config.splitShare = kUnset;
    config.netName = nullptr;
  }
  if (predates(25)) config.trafficClass = kUnset;
  if (predates(27)) {
    config.commName = nullptr;
    config.shrinkShare = config.CTAPolicy = kUnset;
  }
  if (predates(29)) config.graphUsageMode = config.numRmaCtx = kUnset;
  if (predates(30)) config.launchOrderImplicit = kUnset;
  if (predates(31)) config.numRmaSig = kUnset;
  return config;
}

void check(const ncclConfig_t& config) {
  if (config.blocking != kUnset && config.blocking != 0 && config.blocking != 1)
    fail(ncclInvalidArgument, "config.blocking is {}; it must be 0 or 1", config.blocking);
  if (config.minCTAs != kUnset && config.minCTAs < 1)
    fail(ncclInvalidArgument, "config.minCTAs is {}; it must be at least 1", config.minCTAs);
  if (config.maxCTAs != kUnset && config.maxCTAs < std::max(config.minCTAs, 1))
    fail(ncclInvalidArgument, "config.maxCTAs is {}; it must be at least 1, and at least minCTAs", config.maxCTAs);
}

/// A field that ranges from 0 to `most`. Tutti has always taken any value for these, so a bad one is not an error.
int mode_or(int fallback, int value, int most, const char* field) {
  if (value >= 0 && value <= most) return value;
  if (value != kUnset)
    log::alert_once(text("config.{} is {}; it must be from 0 to {}. Using {} instead", field, value, most, fallback));
  return fallback;
}

std::string name_at(const char* name) { return name == nullptr ? "" : std::string(name, strnlen(name, kMaxNameBytes)); }

}  // namespace

Config read_config(const ncclConfig_t* config, const Config& parent) {
  if (config == nullptr) return parent;
  const ncclConfig_t theirs =
      without_newer_fields(read_versioned<ncclConfig_t>(*config, NCCL_CONFIG_INITIALIZER, "config"));
  check(theirs);

  Config ours{.blocking = theirs.blocking != 0,
              .max_blocks = std::max(theirs.maxCTAs, 0),
              .name = name_at(theirs.commName),
              .graph_mixing = mode_or(kMixedGraphs, theirs.graphUsageMode, 2, "graphUsageMode") == kMixedGraphs,
              .launch_order_implicit = mode_or(0, theirs.launchOrderImplicit, 1, "launchOrderImplicit") == 1,
              .zero_ctas = theirs.CTAPolicy > 0 && (theirs.CTAPolicy & NCCL_CTA_POLICY_ZERO) != 0,
              .rma_contexts = std::max(mode_or(1, theirs.numRmaCtx, kMostRmaContextsOrSignals, "numRmaCtx"), 1),
              .rma_signals = std::max(mode_or(1, theirs.numRmaSig, kMostRmaContextsOrSignals, "numRmaSig"), 1),
              .network = name_at(theirs.netName),
              .shares_network = theirs.splitShare == 1 || theirs.shrinkShare == 1};
  if (theirs.trafficClass != kUnset && theirs.trafficClass != kNoTrafficClass) ours.traffic_class = theirs.trafficClass;
  if (parent.shares_network && ours.network.empty()) ours.network = parent.network;
  if (parent.shares_network && !ours.traffic_class) ours.traffic_class = parent.traffic_class;
  return ours;
}

}  // namespace tutti
