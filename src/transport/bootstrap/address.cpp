#include "transport/bootstrap/address.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <memory>
#include <tuple>

#include "base/error.hpp"
#include "base/scanning.hpp"

namespace tutti {
namespace {

/// NCCL_SOCKET_IFNAME: a comma list of prefixes. A leading ^ excludes them, and a leading = asks for whole names.
class NameFilter {
 public:
  explicit NameFilter(std::string_view list) : excludes_(take_prefix(list, '^')), exact_(take_prefix(list, '=')) {
    while (!list.empty())
      if (const std::string_view name = take_until(list, ", "); !name.empty()) names_.push_back(name);
  }

  bool allows(std::string_view name) const { return names_.empty() || (position(name) < names_.size()) != excludes_; }

  /// Of the first entry that matches, else the length of the list.
  std::size_t position(std::string_view name) const {
    const auto matches = [&](std::string_view entry) { return exact_ ? name == entry : name.starts_with(entry); };
    return static_cast<std::size_t>(std::ranges::find_if(names_, matches) - names_.begin());
  }

 private:
  bool excludes_;
  bool exact_;
  std::vector<std::string_view> names_;
};

bool is_link_local(const Address& address) {
  return address.is_ipv6 != 0 && address.ip[0] == 0xfe && (address.ip[1] & 0xc0) == 0x80;
}

/// How likely other hosts are to reach an interface. Lower is better.
int remoteness(const Interface& interface) {
  const std::string& name = interface.name;
  if (is_link_local(interface.address)) return 4;
  if (name == "lo") return 3;
  if (name.starts_with("docker") || name.starts_with("virbr")) return 2;
  return name.starts_with("ib") ? 0 : 1;
}

bool has_family(const Address& address, std::optional<AddressFamily> family) {
  return !family || (address.is_ipv6 != 0) == (*family == AddressFamily::Ipv6);
}

[[noreturn]] void fail_without_interface(const std::vector<Interface>& all, const Settings& settings) {
  std::string wanted;
  if (!settings.socket_ifname.empty()) wanted += text(" matches NCCL_SOCKET_IFNAME={}", quote(settings.socket_ifname));
  if (settings.socket_family)
    wanted += text("{} has an {} address, as NCCL_SOCKET_FAMILY asks", wanted.empty() ? "" : " and",
                   *settings.socket_family == AddressFamily::Ipv6 ? "IPv6" : "IPv4");
  if (wanted.empty()) fail(ncclSystemError, "no network interface is up. Try: ip link set lo up");
  std::string found;
  for (const Interface& each : all)
    found += text("{}{} ({})", found.empty() ? "" : ", ", each.name, describe(each.address));
  fail(ncclInvalidArgument, "no network interface{}. Those that are up: {}", wanted, found.empty() ? "none" : found);
}

}  // namespace

SystemAddress to_system(const Address& address) {
  SystemAddress system;
  const auto store = [&system](const auto& raw) {
    std::memcpy(&system.storage, &raw, sizeof raw);
    system.size = sizeof raw;
  };
  if (address.is_ipv6 != 0) {
    sockaddr_in6 raw{.sin6_family = AF_INET6, .sin6_port = htons(address.port), .sin6_scope_id = address.scope};
    std::memcpy(&raw.sin6_addr, address.ip.data(), sizeof raw.sin6_addr);
    store(raw);
  } else {
    sockaddr_in raw{.sin_family = AF_INET, .sin_port = htons(address.port)};
    std::memcpy(&raw.sin_addr, address.ip.data(), sizeof raw.sin_addr);
    store(raw);
  }
  return system;
}

Address from_system(const sockaddr* address) {
  Address result;
  if (address->sa_family == AF_INET6) {
    const auto* raw = reinterpret_cast<const sockaddr_in6*>(address);
    result = {.scope = raw->sin6_scope_id, .port = ntohs(raw->sin6_port), .is_ipv6 = 1};
    std::memcpy(result.ip.data(), &raw->sin6_addr, sizeof raw->sin6_addr);
  } else {
    const auto* raw = reinterpret_cast<const sockaddr_in*>(address);
    result.port = ntohs(raw->sin_port);
    std::memcpy(result.ip.data(), &raw->sin_addr, sizeof raw->sin_addr);
  }
  return result;
}

std::string describe(const Address& address) {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  const char* ip =
      inet_ntop(address.is_ipv6 != 0 ? AF_INET6 : AF_INET, address.ip.data(), buffer.data(), buffer.size());
  if (address.port == 0) return ip;
  return address.is_ipv6 != 0 ? text("[{}]:{}", ip, address.port) : text("{}:{}", ip, address.port);
}

Address resolve_address(std::string_view source, const std::string& value, std::optional<AddressFamily> family) {
  const std::size_t colon = value.rfind(':');
  std::uint16_t port = 0;
  const char* const end = value.data() + value.size();
  if (colon == std::string::npos || std::from_chars(value.data() + colon + 1, end, port).ptr != end || port == 0)
    fail(ncclInvalidArgument, "{}={} must be host:port or [IPv6 address]:port", source, quote(value));
  std::string host = value.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);

  addrinfo hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  if (family) hints.ai_family = *family == AddressFamily::Ipv6 ? AF_INET6 : AF_INET;
  addrinfo* found = nullptr;
  int status = getaddrinfo(host.c_str(), nullptr, &hints, &found);
  if (status != 0 && family) {  // NCCL applies the family to interfaces alone.
    hints.ai_family = AF_UNSPEC;
    status = getaddrinfo(host.c_str(), nullptr, &hints, &found);
  }
  if (status != 0)
    fail(ncclInvalidArgument, "cannot find the host in {}={}: {}", source, quote(value), gai_strerror(status));
  Address address = from_system(found->ai_addr);
  freeaddrinfo(found);
  address.port = port;
  return address;
}

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_errno("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<Interface> all;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || (each->ifa_flags & IFF_RUNNING) == 0) continue;
    if (each->ifa_addr->sa_family == AF_INET || each->ifa_addr->sa_family == AF_INET6)
      all.push_back({each->ifa_name, from_system(each->ifa_addr)});
  }
  return all;
}

std::vector<Interface> select_interfaces(const std::vector<Interface>& all, const Settings& settings) {
  const NameFilter filter(settings.socket_ifname);
  std::vector<Interface> allowed;
  for (const Interface& each : all)
    if (filter.allows(each.name) && has_family(each.address, settings.socket_family)) allowed.push_back(each);
  if (allowed.empty()) fail_without_interface(all, settings);
  std::ranges::stable_sort(allowed, {}, [&filter](const Interface& each) {
    return std::tuple(filter.position(each.name), remoteness(each), each.address.is_ipv6);
  });

  std::vector<Interface> selected;
  for (const Interface& each : allowed) {
    const bool as_good_as_best = !settings.socket_ifname.empty() || remoteness(each) == remoteness(allowed.front());
    if (as_good_as_best && std::ranges::count(selected, each.name, &Interface::name) == 0) selected.push_back(each);
  }
  return selected;
}

Interface choose_interface(const Settings& settings) { return select_interfaces(list_interfaces(), settings).front(); }

}  // namespace tutti
