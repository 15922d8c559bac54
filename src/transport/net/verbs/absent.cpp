// Takes the place of the files that call libibverbs, in a build without its headers.
#include "transport/net/verbs/verbs_transport.hpp"

namespace tutti {
namespace {

constexpr const char* kReason = "Tutti was built without libibverbs' headers";

}  // namespace

AdapterSurvey find_adapters(const Settings& /*settings*/) { return {.problem = kReason}; }

std::unique_ptr<Transport> make_verbs_transport(const NetContext& /*context*/, Device& /*device*/,
                                                const RailChoice& /*choice*/) {
  throw Error(ncclInvalidUsage, kReason);
}

}  // namespace tutti
