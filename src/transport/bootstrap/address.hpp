// IP addresses, and the choice of a network interface.
#pragma once
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.hpp"

namespace tutti {

/// An IPv4 or IPv6 address with a port. Trivially copyable and without padding, to be sent to peers.
struct Address {
  std::array<std::uint8_t, 16> ip{};  ///< IPv4 uses the first four.
  std::uint32_t scope = 0;            ///< The interface index of a link-local IPv6 address.
  std::uint16_t port = 0;
  std::uint16_t is_ipv6 = 0;

  bool operator==(const Address&) const = default;
};

/// An Address as system calls take it.
struct SystemAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

SystemAddress to_system(const Address& address);
/// `address` must be AF_INET or AF_INET6.
Address from_system(const sockaddr* address);

/// "10.0.0.1:4000" or "[::1]:4000". Port zero is left out.
std::string describe(const Address& address);

/// Reads "name:port", "10.0.0.1:port" and "[::1]:port". An error names `source`. `family` is only a preference.
Address resolve_address(std::string_view source, const std::string& value, std::optional<AddressFamily> family);
inline Address resolve_comm_id(const Settings& settings) {
  return resolve_address("NCCL_COMM_ID", settings.comm_id, settings.socket_family);
}

/// One address of an interface that is up.
struct Interface {
  std::string name;
  Address address;
};

std::vector<Interface> list_interfaces();

/// Those that NCCL_SOCKET_IFNAME and NCCL_SOCKET_FAMILY allow, best first, one address for each. Without a name,
/// container bridges and loopback are used only when there is nothing else. If none is left, the error lists `all`.
std::vector<Interface> select_interfaces(const std::vector<Interface>& all, const Settings& settings);

/// The best of this host's interfaces.
Interface choose_interface(const Settings& settings);

}  // namespace tutti
