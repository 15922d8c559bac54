#include "transport/net/tcp/factory.hpp"

#include "transport/net/tcp/tcp_transport.hpp"

namespace tutti {
namespace {

TransportOffer offer(Device& /*device*/, const Settings& /*settings*/) {
  return {.open = [](const NetContext& context, std::span<const Bytes>) { return make_tcp_transport(context); }};
}

}  // namespace

constinit const TransportFactory kTcpFactory{
    .name = "tcp",
    .title = "TCP",
    .net_name = "Socket",
    .hardware = "network interface",
    .api_value = tuttiTransportTcp,
    // Rounded from loopback beside the test GPU.
    .costs = {.launch = 2,
              .crossing = 30,
              .semaphore = 30,
              .link_rate = 2'000,
              .block_rate = 60'000,
              .memory_rate = 3'000'000,
              .message = 18},
    .offer = offer,
};

}  // namespace tutti
