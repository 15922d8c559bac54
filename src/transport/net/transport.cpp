#include "transport/net/transport.hpp"

namespace tutti {

std::string NetContext::describe_link(int peer) const {
  return text("the link from {} to {}", control.describe(control.rank()), control.describe(peer));
}

Error NetContext::link_error(int peer, std::string_view device, std::string_view cause) const {
  return {ncclRemoteError, text("{} over {} is broken: {}", describe_link(peer), device, cause)};
}

}  // namespace tutti
