// What NCCL makes of values that are not well formed. Its parsers refuse almost nothing, and job scripts rely on that.
#pragma once
#include <arpa/inet.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "base/scanning.hpp"
#include "base/settings_table.hpp"
#include "base/text.hpp"

namespace tutti::syntaxes {

constexpr std::string_view kListSeparators = ", ";

/// NCCL reads ports in decimal, up to the first character that is not a digit.
inline std::int64_t port_number(std::string_view written) {
  return std::strtoll(std::string(written).c_str(), nullptr, 10);
}

inline bool is_ipv6(std::string_view host) {
  in6_addr address{};
  return inet_pton(AF_INET6, std::string(take_until(host, "%")).c_str(), &address) == 1;
}

/// Where the host ends and ":port" starts. Zero if there is no host.
inline std::size_t end_of_host(std::string_view address) {
  if (address.starts_with('[')) return address.find(']') == std::string_view::npos ? 0 : address.find(']') + 1;
  const std::string_view before_last_colon = address.substr(0, address.rfind(':'));
  return is_ipv6(before_last_colon) ? before_last_colon.size() : std::min(address.find(':'), address.size());
}

/// A list without the "^" and "=" that may start it.
inline std::string_view entries_of(std::string_view list) {
  take_prefix(list, '^');
  take_prefix(list, '=');
  return list;
}

/// The number that NCCL reads: strtoll's, so 010 is 8, 22s is 22 and a word is 0. Empty if it overflows.
inline std::optional<std::int64_t> nccl_number(std::string_view written) {
  const std::string terminated(written);
  errno = 0;
  const std::int64_t number = std::strtoll(terminated.c_str(), nullptr, 0);
  return errno == ERANGE ? std::nullopt : std::optional(number);
}

/// A number and nothing else, unless NCCL reads it as another, which is the case for 010.
inline std::optional<std::int64_t> plain_number(std::string_view written) {
  const auto number = parse_integer(written);
  const bool is_only_decimal = written.find_first_of("89") != std::string_view::npos;  // 08 is nobody's way to say 0.
  return is_only_decimal || number == nccl_number(written) ? number : std::nullopt;
}

// The rest spell out what NCCL takes a value for. A well-formed value comes back as it is, and one that NCCL ignores
// comes back empty.

/// NCCL_COMM_ID. One that names no usable port comes back as it is, to fail where it is used.
inline std::string respell_address(std::string_view written) {
  const std::string_view first = written.substr(0, written.find(','));
  const std::string_view host = first.substr(0, end_of_host(first));
  std::string_view rest = first.substr(host.size());
  take_prefix(rest, ':');
  const std::string_view port = take_until(rest, ":");
  const auto wrapped = static_cast<std::uint16_t>(port.empty() ? -1 : port_number(port));
  return host.empty() || wrapped == 0 ? std::string(written) : text("{}:{}", host, wrapped);
}

/// NCCL_SOCKET_IFNAME.
inline std::string respell_interfaces(std::string_view written) {
  if (written.size() == 1) return {};
  // NCCL drops what follows a colon. The whole entry stays too, and comes first, since it may name an alias.
  std::vector<std::string_view> entries = split(entries_of(written), kListSeparators);
  std::string list(written);
  for (std::string_view entry : split(entries_of(written), kListSeparators)) {
    const std::string_view name = take_until(entry, ":");
    if (name.empty() || std::ranges::count(entries, name) > 0) continue;
    entries.push_back(name);
    list += text(",{}", name);
  }
  return list;
}

/// NCCL_IB_HCA.
inline std::string respell_adapters(std::string_view written) {
  const std::string_view entries = entries_of(written);
  std::string list;
  bool changed = false;
  for (std::string_view entry : split(entries, kListSeparators)) {
    const std::string_view name = take_until(entry, ":");
    const std::string_view port = take_until(entry, ":");
    const std::string plain_port = port.empty() || port_number(port) == -1 ? "" : text("{}", port_number(port));
    changed |= plain_port != port;
    list += text("{}{}{}{}", list.empty() ? "" : ",", name, plain_port.empty() ? "" : ":", plain_port);
  }
  if (list.empty()) return {};
  return changed ? text("{}{}", written.substr(0, written.size() - entries.size()), list) : std::string(written);
}

}  // namespace tutti::syntaxes
