#include "base/settings_table.hpp"

#include <algorithm>
#include <charconv>
#include <type_traits>
#include <utility>

#include "base/immortal.hpp"
#include "base/scanning.hpp"

namespace tutti {
namespace {

template <class Value>
using Names = std::vector<std::pair<std::string_view, Value>>;

template <class Value>
std::optional<Value> look_up(const Names<Value>& names, std::string_view written) {
  for (const auto& [name, value] : names)
    if (equal_ignoring_case(name, written)) return value;
  return {};
}

/// The syntax of `field`, where `parse` gives an optional value for it.
template <class Field, class Parse>
SettingSyntax syntax(Field Settings::*field, std::string allowed, Parse parse) {
  std::string fallback;
  if constexpr (std::is_arithmetic_v<Field>) fallback = text("{}", +(Settings{}.*field));
  return {std::move(allowed), fallback, [=](Settings& settings, std::string_view written) {
            const auto value = parse(written);
            if (value) settings.*field = *value;
            return value.has_value();
          }};
}

SettingSyntax any_text(std::string Settings::*field, const char* what) {
  return syntax(field, what, [](std::string_view written) { return std::optional(written); });
}

template <class Field>
SettingSyntax flag(Field Settings::*field) {
  return syntax(field, "0 or 1", [](std::string_view written) -> std::optional<bool> {
    if (const auto number = parse_integer(written)) return *number != 0;
    return look_up<bool>({{"true", true}, {"yes", true}, {"on", true}, {"false", false}, {"no", false}, {"off", false}},
                         written);
  });
}

template <class Field>
SettingSyntax integer(Field Settings::*field, int least, int most) {
  return syntax(field, text("a whole number from {} to {}", least, most), [=](std::string_view written) {
    const auto number = parse_integer(written);
    return number && *number >= least && *number <= most ? std::optional(static_cast<int>(*number)) : std::nullopt;
  });
}

/// Also accepts `unset`, which is how NCCL's own default for the variable is written.
SettingSyntax or_unset(SettingSyntax inner, int unset) {
  inner.apply = [apply = inner.apply, unset](Settings& settings, std::string_view written) {
    return parse_integer(written) == unset || apply(settings, written);
  };
  return inner;
}

template <class Field>
SettingSyntax seconds(Field Settings::*field) {
  return syntax(field, "a number of seconds from 0.001 to 1000000", [](std::string_view written) {
    take_prefix(written, '+');
    double number = 0;
    const char* const end = written.data() + written.size();
    const bool good = std::from_chars(written.data(), end, number).ptr == end && number >= 1e-3 && number <= 1e6;
    return good ? std::optional(number) : std::nullopt;
  });
}

template <class Field, class Value>
SettingSyntax choice(Field Settings::*field, const char* allowed, const Names<Value>& names) {
  return syntax(field, allowed, [=](std::string_view written) { return look_up(names, written); });
}

/// NCCL runs with any NCCL_DEBUG, and a job should not fail over how much it logs.
SettingSyntax log_level() {
  using enum LogLevel;
  SettingSyntax level = choice(&Settings::debug, "NONE, VERSION, WARN, INFO or TRACE",
                               Names<LogLevel>{{"NONE", None},
                                               {"VERSION", Version},
                                               {"ERROR", Warn},
                                               {"WARN", Warn},
                                               {"WARNING", Warn},
                                               {"INFO", Info},
                                               {"ABORT", Info},
                                               {"TRACE", Trace}});
  level.fallback = "NONE";
  level.only_warn = true;
  return level;
}

/// Verbs has three bits for it, but job scripts often ask for more.
SettingSyntax retry_count() {
  return syntax(&Settings::ib_retry_count, "a whole number from 0 up", [](std::string_view written) {
    const auto number = parse_integer(written);
    return number >= 0 ? std::optional(static_cast<int>(std::min<std::int64_t>(*number, 7))) : std::nullopt;
  });
}

constexpr const char* kDistances = "LOC, PIX, PXB, PHB or SYS, or 0 to 4 for the same";

std::optional<PciDistance> parse_distance(std::string_view written) {
  using enum PciDistance;
  if (const auto number = parse_integer(written); number >= 0)
    return static_cast<PciDistance>(std::min<std::int64_t>(*number, static_cast<int>(System)));
  // NCCL's other names are for paths over NVLink, which rank as these.
  return look_up<PciDistance>({{"LOC", Same},
                               {"NVL", Same},
                               {"NVB", Same},
                               {"C2C", Same},
                               {"PIX", Switch},
                               {"PXB", Switches},
                               {"P2C", Switches},
                               {"PXN", Switches},
                               {"PHB", HostBridge},
                               {"SYS", System}},
                              written);
}

bool apply_p2p_level(Settings& settings, std::string_view written) {
  if (equal_ignoring_case(written, "LOC") || parse_integer(written) == 0) settings.p2p_disable = true;
  return parse_distance(written).has_value();
}

bool apply_net(Settings& settings, std::string_view written) {
  settings.net = look_up<NetworkKind>({{"IB", NetworkKind::Verbs}, {"Socket", NetworkKind::Tcp}}, written);
  if (!settings.net) settings.net_plugin = written;
  return true;
}

bool apply_net_plugin(Settings& settings, std::string_view written) {
  if (!equal_ignoring_case(written, "none")) settings.net_plugin = written;
  return true;
}

std::vector<std::string_view> split(std::string_view list, std::string_view separator) {
  std::vector<std::string_view> items;
  while (!list.empty())
    if (const std::string_view item = trimmed(take_until(list, separator)); !item.empty()) items.push_back(item);
  return items;
}

/// Clauses look like "^LL128" or "allreduce:LL,Simple". One that rules LL128 out does so for every collective.
bool apply_protocols(Settings& settings, std::string_view written) {
  for (std::string_view clause : split(written, ";")) {
    clause = trimmed(clause.substr(clause.find(':') + 1));
    const bool excludes = take_prefix(clause, '^');
    const auto names = split(clause, ",");
    const bool listed = std::any_of(names.begin(), names.end(),
                                    [](std::string_view name) { return equal_ignoring_case(name, "LL128"); });
    if (listed == excludes) settings.wide_packets = false;
  }
  return true;
}

std::vector<Setting> make_table() {
  using S = Settings;
  return {
      {"NCCL_CONF_FILE",
       {"a path", "", [](Settings&, std::string_view) { return true; }},
       "A configuration file to read instead of `~/.nccl.conf`. It counts only in the environment."},
      {"NCCL_DEBUG", log_level(),
       "How much to log. VERSION shows that Tutti took over, and INFO shows each choice. Faults are always printed."},
      {"NCCL_DEBUG_FILE", any_text(&S::debug_file, "a path"),
       "Appends the log to this file instead of stderr. `%h` is the host's name and `%p` the process id."},
      {"TUTTI_TRACE", any_text(&S::trace_file, "a path"), "Writes each rank's calls as a Chrome trace."},

      {"TUTTI_BACKEND",
       choice(&S::backend, "cuda or host", Names<Backend>{{"cuda", Backend::Cuda}, {"host", Backend::Host}}),
       "Where buffers live. Unset, it is host only on a machine with no GPU."},
      {"NCCL_COMM_BLOCKING", flag(&S::blocking), "Overrides `ncclConfig_t::blocking`."},
      {"NCCL_MAX_NCHANNELS", or_unset(integer(&S::max_blocks, 1, 65535), -2), "The same as NCCL_MAX_CTAS, which wins."},
      {"NCCL_MAX_CTAS", integer(&S::max_blocks, 1, 65535), "The most blocks that one kernel may use."},
      {"TUTTI_ALGO", any_text(&S::algorithm, "an algorithm's name"),
       "Forces an algorithm instead of the tuner's choice."},
      {"TUTTI_PROFILE", any_text(&S::profile, "a path"), "A profile written by `tutti tune`. Rank 0's is used by all."},
      {"NCCL_PROTO",
       {"anything", "", apply_protocols},
       "A list that rules out LL128 turns off packets wider than 8 bytes. The rest is ignored."},

      {"NCCL_P2P_DISABLE", flag(&S::p2p_disable), "Reaches GPUs of the same host through pinned host memory."},
      {"NCCL_P2P_LEVEL",
       {kDistances, "", apply_p2p_level},
       "LOC is the same as NCCL_P2P_DISABLE=1. The rest are ignored."},
      {"NCCL_SHM_DISABLE", flag(&S::shm_disable), "Uses the network where ranks would have shared host memory."},
      {"NCCL_HOSTID", any_text(&S::host_id, "any text"), "Ranks with different values count as different hosts."},

      {"NCCL_COMM_ID", any_text(&S::comm_id, "HOST:PORT"),
       "Where rank 0 listens, instead of the address in the unique id. There is then no shared secret."},
      {"NCCL_SOCKET_IFNAME", any_text(&S::socket_ifname, "a list such as `eth,ib`"),
       "Prefixes of the interfaces to use. A leading `^` excludes, and `=` asks for exact names."},
      {"NCCL_SOCKET_FAMILY",
       choice(&S::socket_family, "AF_INET or AF_INET6",
              Names<AddressFamily>{{"AF_INET", AddressFamily::Ipv4}, {"AF_INET6", AddressFamily::Ipv6}}),
       "Uses only IPv4, or only IPv6."},
      {"NCCL_NET",
       {"IB or Socket", "", apply_net},
       "Forces verbs or TCP between hosts. Any other name is taken for a plugin's."},
      {"NCCL_NET_PLUGIN",
       {"any text", "", apply_net_plugin},
       "Plugins are not loaded. Anything but `none` gets a warning that names the transport used instead."},
      {"TUTTI_MAX_NET_PEERS", integer(&S::max_net_peers, 1, 1 << 20),
       "The most peers that one rank of a communicator may reach over the network."},

      {"NCCL_IB_DISABLE", flag(&S::ib_disable), "Uses TCP even where there is an RDMA adapter."},
      {"NCCL_IB_HCA", any_text(&S::ib_hca, "a list such as `mlx5_0:1,mlx5_1`"),
       "Prefixes of the adapters to use, each with an optional port. `^` and `=` work as for interfaces."},
      {"NCCL_IB_GID_INDEX", or_unset(integer(&S::ib_gid_index, 0, 255), -1),
       "The GID to use. Unset, it is found by type."},
      {"NCCL_IB_TC", or_unset(integer(&S::ib_traffic_class, 0, 255), -1), "The traffic class."},
      {"NCCL_IB_SL", or_unset(integer(&S::ib_service_level, 0, 15), -1), "The service level."},
      {"NCCL_IB_TIMEOUT", integer(&S::ib_timeout, 0, 31),
       "A packet is sent again after 4.096 µs times 2 to this power."},
      {"NCCL_IB_RETRY_CNT", retry_count(), "How often a packet is sent again. More than 7 counts as 7."},
      {"NCCL_NET_GDR_LEVEL", syntax(&S::gdr_level, kDistances, parse_distance),
       "The greatest PCI distance between a GPU and an adapter at which to use GPUDirect. LOC turns it off."},

      {"TUTTI_INIT_SECONDS", seconds(&S::init_seconds), "How long init waits for a rank that has not arrived."},
      {"TUTTI_HEARTBEAT_SECONDS", seconds(&S::heartbeat_seconds),
       "How long a host may be silent before it counts as dead."},
      {"TUTTI_STALL_SECONDS", seconds(&S::stall_seconds),
       "How long a call waits before a warning names the missing ranks."},
      {"TUTTI_TIMEOUT_SECONDS", seconds(&S::timeout_seconds),
       "How long a call waits before it fails. Unset, it never does."},
  };
}

}  // namespace

const std::vector<Setting>& setting_table() {
  struct Table {
    std::vector<Setting> rows = make_table();
  };
  return immortal<Table>().rows;
}

}  // namespace tutti
