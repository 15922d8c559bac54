#include "base/settings_table.hpp"

#include <arpa/inet.h>

#include <cctype>
#include <climits>

#include "base/immortal.hpp"
#include "base/settings_syntax.hpp"

namespace tutti {
namespace {

using namespace syntaxes;

constexpr int kMostBlocks = 65535;

SettingSyntax log_level() {
  using enum LogLevel;
  SettingSyntax level = choice(&Settings::debug, "NONE, VERSION, WARN, INFO or TRACE",
                               Names<LogLevel>{{"NONE", None},
                                               {"VERSION", Version},
                                               {"ERROR", Warn},
                                               {"WARN", Warn},
                                               {"WARNING", Warn},
                                               {"ATTN", Warn},
                                               {"INFO", Info},
                                               {"ABORT", Info},
                                               {"TRACE", Trace}});
  level.fallback = "NONE";
  return level;
}

SettingSyntax max_channels() {
  return if_unset("no cap of its own", nccl_integer(&Settings::max_blocks, 1, kMostBlocks, nearest, -2));
}

SettingSyntax max_ctas() {
  const OutOfRange only_if_positive = [](std::int64_t number, int least, int most) {
    return number < least ? std::nullopt : nearest(number, least, most);
  };
  return if_unset("no cap of its own", nccl_integer(&Settings::max_blocks, 1, kMostBlocks, only_if_positive));
}

SettingSyntax address_family(std::optional<AddressFamily> Settings::*field) {
  using enum AddressFamily;
  return if_unset("IPv4 where there is any, else IPv6",
                  choice(field, "AF_INET or AF_INET6", Names<AddressFamily>{{"AF_INET", Ipv4}, {"AF_INET6", Ipv6}}));
}

std::optional<Subnet> parse_subnet(std::string_view written) {
  const std::string address(take_until(written, "/"));
  const auto bits = parse_integer(written);
  if (!bits || *bits < 0) return {};
  Subnet subnet{AddressFamily::Ipv6, {}, static_cast<int>(*bits)};
  if (*bits <= 128 && inet_pton(AF_INET6, address.c_str(), subnet.address.data()) == 1) return subnet;
  if (*bits > 32 || inet_pton(AF_INET6, ("::ffff:" + address).c_str(), subnet.address.data()) != 1) return {};
  return Subnet{AddressFamily::Ipv4, subnet.address, 96 + subnet.bits};
}

/// NCCL's manual gives every value that does not fit the meaning of 0.
SettingSyntax ib_timeout() {
  const OutOfRange no_limit = [](std::int64_t, int, int) { return std::optional<std::int64_t>(0); };
  SettingSyntax timeout = nccl_integer(&Settings::ib_timeout, 0, 31, no_limit);
  timeout.allowed = "a whole number from 1 to 31, or 0 for no limit";
  return timeout;
}

/// Verbs has three bits for it, but job scripts often ask for more.
SettingSyntax retry_count() {
  const auto parse = [](std::string_view written) {
    const auto number = plain_number(written);
    return number >= 0 ? std::optional(static_cast<int>(std::min<std::int64_t>(*number, 7))) : std::nullopt;
  };
  const OutOfRange seven = [](std::int64_t, int, int most) { return std::optional<std::int64_t>(most); };
  return with_nccl_numbers(syntax(&Settings::ib_retry_count, "a whole number from 0 up", parse), 0, 7, seven);
}

/// Before 2.9 the code had another form.
SettingSyntax nccl_version() {
  const auto parse = [](std::string_view written) {
    std::int64_t code = parse_integer(written).value_or(0);
    if (std::ranges::count(written, '.') == 2) {
      for (int part = 0; part < 3; ++part) {
        const std::int64_t number = parse_integer(take_until(written, ".")).value_or(-1);
        if (number < 0 || number > 99) return std::optional<int>();
        code = code * 100 + number;
      }
    }
    return code >= NCCL_VERSION(2, 9, 0) && code < NCCL_VERSION(3, 0, 0) ? std::optional<int>(code) : std::nullopt;
  };
  SettingSyntax version =
      syntax(&Settings::nccl_version, "a release of NCCL 2 from 2.9, such as 2.30.7 or 23007", parse);
  version.fallback = describe_version(NCCL_VERSION_CODE);
  return version;
}

SettingSyntax cross_nic() {
  const auto apply = [](Settings& settings, std::string_view written) {
    const std::int64_t number = parse_integer(written).value_or(-1);
    if (number == 0 || number == 1) settings.cross_rails = number == 1;
    return number >= 0 && number <= 2;
  };
  return {.allowed = "0, 1 or 2", .fallback = "2", .apply = apply};
}

/// A level is a name, or its place in an older scale that has no NVLink.
std::optional<P2pLevel> parse_level(std::string_view written) {
  using enum P2pLevel;
  constexpr std::array kNumbered{Local, Switch, Switches, HostBridge, System};
  if (const auto number = parse_integer(written); number >= 0) return kNumbered.at(std::min<std::int64_t>(*number, 4));
  return look_up<P2pLevel>({{"LOC", Local},
                            {"NVL", NvLink},
                            {"NVB", NvLink},
                            {"C2C", NvLink},
                            {"PIX", Switch},
                            {"PXB", Switches},
                            {"P2C", Switches},
                            {"PXN", Switches},
                            {"PHB", HostBridge},
                            {"SYS", System}},
                           written);
}

SettingSyntax level(const char* if_unset, void (*store)(Settings&, P2pLevel)) {
  const auto apply = [=](Settings& settings, std::string_view written) {
    const auto parsed = parse_level(written);
    if (parsed) store(settings, *parsed);
    return parsed.has_value();
  };
  const auto respell = [](std::string_view written) {
    const bool is_number = std::isdigit(static_cast<unsigned char>(written.front())) != 0;
    return is_number ? text("{}", nccl_number(written).value_or(4)) : "";
  };
  return {.allowed = "LOC, NVL, PIX, PXB, PHB or SYS, or 0 to 4 for the same without NVL",
          .apply = apply,
          .respell = respell,
          .if_unset = if_unset};
}

void store_p2p_level(Settings& settings, P2pLevel level) {
  settings.p2p_level = level;
  settings.p2p_disable |= level == P2pLevel::Local;
}

/// No adapter is on NVLink, so that level admits none.
void store_gdr_level(Settings& settings, P2pLevel level) {
  using enum PciDistance;
  settings.gdr_level = std::array{Same, Same, Switch, Switches, HostBridge, System}.at(static_cast<std::size_t>(level));
}

bool apply_net(Settings& settings, std::string_view written) {
  settings.net = written;
  return true;
}

bool apply_net_plugin(Settings& settings, std::string_view written) {
  if (!equal_ignoring_case(written, "none")) settings.net_plugin = written;
  return true;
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

/// Flags are names or numbers, joined by bars.
bool apply_cta_policy(Settings& settings, std::string_view written) {
  for (const std::string_view flag : split(written, "|"))
    if (equal_ignoring_case(flag, "ZERO") || (parse_integer(flag).value_or(0) & NCCL_CTA_POLICY_ZERO) != 0)
      settings.copy_engines = true;
  return true;
}

std::vector<Setting> make_table() {
  using S = Settings;
  using enum OtherNumbers;
  return {
      {"NCCL_CONF_FILE",
       {"a path", "", [](Settings&, std::string_view) { return true; }},
       "A configuration file to read instead of `~/.nccl.conf`. It counts only in the environment."},
      {"NCCL_DEBUG", log_level(),
       "How much to log. VERSION shows that Tutti took over, and INFO shows each choice. Faults are always printed."},
      {"NCCL_DEBUG_FILE", any_text(&S::debug_file, "a path"),
       "Appends the log to this file instead of stderr. `%h` is the host's name and `%p` the process id."},
      {"TUTTI_TRACE", any_text(&S::trace_file, "a path"), "Writes each rank's calls as a Chrome trace."},
      {"NCCL_PROFILER_PLUGIN", any_text(&S::profiler_plugin, "a path, a library's name, or `none`"),
       "The profiler plugin to load. `x` also finds `libnccl-profiler-x.so`. Unset, it is `libnccl-profiler.so`, if "
       "there is one."},
      {"NCCL_RAS_ENABLE", nccl_flag(&S::ras_enable),
       "With 0, the process does not listen for `tutti status` or `ncclras`."},
      {"NCCL_RAS_ADDR", any_text(&S::ras_address, "HOST:PORT"),
       "Where it listens for them. Unset, that is 127.0.0.1:28028."},

      {"TUTTI_BACKEND",
       choice(&S::backend, "cuda or host", Names<Backend>{{"cuda", Backend::Cuda}, {"host", Backend::Host}}),
       "Where buffers live. Unset, it is host only on a machine with no GPU."},
      {"TUTTI_NCCL_VERSION", nccl_version(), "What `ncclGetVersion` reports, for a client that demands its own."},
      {"NCCL_COMM_BLOCKING", if_unset("config.blocking decides", nccl_flag(&S::blocking, AreIgnored)),
       "Overrides `config.blocking`."},
      {"NCCL_MAX_NRINGS", max_channels(), "An older name for NCCL_MAX_NCHANNELS, which wins."},
      {"NCCL_MAX_NCHANNELS", max_channels(),
       "The same as NCCL_MAX_CTAS, which wins. A lower `config.maxCTAs` wins too."},
      {"NCCL_MAX_CTAS", max_ctas(), "The most blocks that one kernel may use. Overrides `config.maxCTAs`."},
      {"TUTTI_MAX_CTAS", integer(&S::max_blocks, 1, kMostBlocks),
       "The same, and it wins over all of those. It lifts the caps that deterministic modes set for NCCL's sake: the "
       "number of blocks never changes Tutti's bits."},
      {"NCCL_CTA_POLICY",
       {"anything", "", apply_cta_policy},
       "ZERO, or 2, is the same as TUTTI_COPY_ENGINES=1. The rest is ignored. Overrides `config.CTAPolicy`."},
      {"TUTTI_COPY_ENGINES", integer(&S::copy_engines, 0, 1),
       "Whether large copying collectives, sends and receives through host memory use the copy engines. Unset, they do "
       "where init finds "
       "kernels' stores slow."},
      {"NCCL_GRAPH_MIXING_SUPPORT", if_unset("config.graphUsageMode decides", nccl_flag(&S::graph_mixing, AreIgnored)),
       "With 0, a captured call adds no event nodes, and the program must order its graphs and other calls itself. "
       "Overrides `config.graphUsageMode`."},
      {"NCCL_LAUNCH_ORDER_IMPLICIT", nccl_flag(&S::launch_order_implicit),
       "Starts the kernels of all communicators on a GPU in the order of their calls. Overrides "
       "`config.launchOrderImplicit`."},
      {"NCCL_MEM_SYNC_DOMAIN", nccl_flag(&S::remote_sync_domain, AreIgnored),
       "The memory synchronization domain of kernels, from sm_90 on: 0 for CUDA's default one, 1 for the remote one."},
      {"NCCL_NUM_RMA_CTX", nccl_integer(&S::rma_contexts, 1, kMostRmaContextsOrSignals, nearest),
       "How many contexts one-sided calls may name. Overrides `config.numRmaCtx`."},
      {"TUTTI_ALGO", any_text(&S::algorithm, "an algorithm's name"),
       "Forces an algorithm instead of the tuner's choice."},
      {"TUTTI_PROFILE", any_text(&S::profile, "a path"), "A profile written by `tutti tune`. Rank 0's is used by all."},
      {"NCCL_PROTO",
       {"anything", "", apply_protocols},
       "A list that rules out LL128 turns off packets wider than 8 bytes. The rest is ignored."},

      {"NCCL_P2P_DISABLE", nccl_flag(&S::p2p_disable), "Reaches GPUs of the same host through pinned host memory."},
      {"NCCL_P2P_LEVEL", level("any path that works", store_p2p_level),
       "How far apart two GPUs may be to use peer access. LOC is the same as NCCL_P2P_DISABLE=1."},
      {"NCCL_SHM_DISABLE", nccl_flag(&S::shm_disable), "Uses the network where ranks would have shared host memory."},
      {"NCCL_HOSTID", any_text(&S::host_id, "any text"), "Ranks with different values count as different hosts."},

      {"NCCL_MNNVL_ENABLE", nccl_flag(&S::mnnvl_enable), "With 0, hosts of one NVLink domain use the network."},
      {"NCCL_MNNVL_CLIQUE_ID", if_unset("NVML decides", nccl_integer(&S::mnnvl_clique, 0, INT_MAX, ignored, -1)),
       "Takes the place of the clique that NVML reports. Hosts use NVLink only if theirs are equal."},
      {"TUTTI_SWITCH_REDUCE", integer(&S::switch_reduce, 0, 1),
       "With 1, the NVSwitch may add floats, in an order of its own. Results are then not reproducible."},
      {"TUTTI_MULTICAST", integer(&S::multicast, 0, 1),
       "With 1, all-gather and broadcast may use the NVSwitch's multicast, and the device API has multimem pointers."},
      {"NCCL_NVLS_ENABLE", nccl_flag(&S::nvls_enable), "With 0, neither of those two has any effect."},

      {"NCCL_COMM_ID", nccl_text(&S::comm_id, "HOST:PORT", respell_address),
       "Where rank 0 listens, instead of the address in the unique id. There is then no shared secret."},
      {"NCCL_SOCKET_IFNAME",
       if_unset("any interface", nccl_text(&S::socket_ifname, "a list such as `eth,ib`", respell_interfaces)),
       "Prefixes of the interfaces to use. A leading `^` excludes, and `=` asks for exact names."},
      {"NCCL_SOCKET_FAMILY", address_family(&S::socket_family), "Uses only IPv4, or only IPv6."},
      {"NCCL_NET",
       {"a name such as IB or Socket", "", apply_net},
       "Forces that transport between hosts. A name that none has is taken for a plugin's. Overrides "
       "`config.netName`."},
      {"NCCL_NET_PLUGIN",
       {"a list of paths or libraries' names, or `none`", "", apply_net_plugin},
       "The network plugin to load. `x` also finds `libnccl-net-x.so`. Unset, it is `libnccl-net.so`, if there is one "
       "and no RDMA adapter is usable."},
      {"NCCL_TOPO_FILE", any_text(&S::topology_file, "a path"),
       "The PCI tree of a virtual machine, in NCCL's XML. It decides which adapters are near a GPU."},
      {"NCCL_SOCKET_NTHREADS", nccl_integer(&S::socket_threads, 1, 16, nearest, -2),
       "Times NCCL_NSOCKS_PERTHREAD, the TCP streams to each peer, of which there are 16 at most. It adds no thread."},
      {"NCCL_NSOCKS_PERTHREAD", nccl_integer(&S::sockets_per_thread, 1, 64, nearest, -2), "See NCCL_SOCKET_NTHREADS."},
      {"TUTTI_MAX_NET_PEERS", integer(&S::max_net_peers, 1, 1 << 20),
       "The most peers that one rank of a communicator may reach over the network."},

      {"NCCL_IB_DISABLE", nccl_flag(&S::ib_disable), "Uses TCP even where there is an RDMA adapter."},
      {"NCCL_IB_HCA",
       if_unset("any adapter", nccl_text(&S::ib_hca, "a list such as `mlx5_0:1,mlx5_1`", respell_adapters)),
       "Prefixes of the adapters to use, each with an optional port. `^` and `=` work as for interfaces."},
      {"NCCL_IB_GID_INDEX", if_unset("the GID is found by type", nccl_integer(&S::ib_gid_index, 0, 255, ignored, -1)),
       "The GID to use on RoCE. Unset, it is found by type, as the next three direct."},
      {"NCCL_IB_ADDR_FAMILY", address_family(&S::ib_address_family), "Prefers GIDs of this family."},
      {"NCCL_IB_ADDR_RANGE",
       if_unset("any address", syntax(&S::ib_address_range, "a subnet such as `192.0.2.0/24`", parse_subnet)),
       "Prefers GIDs in this subnet. One of IPv6 needs NCCL_IB_ADDR_FAMILY=AF_INET6."},
      {"NCCL_IB_ROCE_VERSION_NUM", nccl_integer(&S::ib_roce_version, 1, 2, ignored),
       "Prefers GIDs of this RoCE version."},
      {"NCCL_IB_PKEY", nccl_integer(&S::ib_pkey_index, 0, 0xFFFF, low_bits),
       "The partition to use, by its index in the port's table."},
      {"NCCL_IB_PKEY_VALUE", if_unset("NCCL_IB_PKEY decides", nccl_integer(&S::ib_pkey, 0, 0xFFFF, ignored, -1)),
       "The partition to use, by its key. Overrides NCCL_IB_PKEY."},
      {"NCCL_IB_TC",
       if_unset("config.trafficClass, or else 0", nccl_integer(&S::ib_traffic_class, 0, 255, low_bits, -1)),
       "The traffic class. Overrides `config.trafficClass`."},
      {"NCCL_IB_SL",
       if_unset("config.trafficClass, or else 0", nccl_integer(&S::ib_service_level, 0, 15, low_bits, -1)),
       "The service level. Overrides `config.trafficClass`."},
      {"NCCL_IB_TIMEOUT", ib_timeout(), "A packet is sent again after 4.096 µs times 2 to this power."},
      {"NCCL_IB_RETRY_CNT", retry_count(), "How often a packet is sent again. More than 7 counts as 7."},
      {"NCCL_IB_PCI_RELAXED_ORDERING", nccl_flag(&S::ib_relaxed_ordering),
       "With 0, adapters keep PCIe's strict ordering for payloads too."},
      {"NCCL_IB_QPS_PER_CONNECTION", nccl_integer(&S::ib_queue_pairs, 1, 128, nearest),
       "Queue pairs to each peer on each port, up to 8 for all ports together."},
      {"NCCL_IB_ECE_ENABLE", nccl_flag(&S::ib_ece), "With 0, queue pairs negotiate no vendor options."},
      {"NCCL_CROSS_NIC", cross_nic(),
       "With 0, data keeps to the receiver's rail. With 1, a rank always uses its own adapters. With 2, a test at init "
       "decides."},
      {"NCCL_NET_GDR_LEVEL", level("PXB", store_gdr_level),
       "The greatest PCI distance between a GPU and an adapter at which to use GPUDirect. LOC turns it off."},

      {"TUTTI_INIT_SECONDS", seconds(&S::init_seconds), "How long init waits for a rank that has not arrived."},
      {"TUTTI_HEARTBEAT_SECONDS", seconds(&S::heartbeat_seconds),
       "How long a call waits for a silent host, or for a broken link to heal, before it fails."},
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
