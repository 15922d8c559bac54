// Every setting that Tutti acts on. The table that parses and documents them is in settings_table.cpp.
#pragma once
#include <nccl.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.hpp"

namespace tutti {

enum class Backend { Cuda, Host };
constexpr std::string_view name_of(Backend backend) { return backend == Backend::Cuda ? "cuda" : "host"; }

enum class AddressFamily { Ipv4, Ipv6 };

/// How far apart two PCI devices are, nearest first. NCCL calls these LOC, PIX, PXB, PHB and SYS.
enum class PciDistance { Same, Switch, Switches, HostBridge, System };

/// The paths between two GPUs, nearest first. NCCL calls these LOC, NVL, PIX, PXB, PHB and SYS.
enum class P2pLevel { Local, NvLink, Switch, Switches, HostBridge, System };

/// The addresses that share their first `bits` with `address`. IPv4 is mapped into IPv6, as it is in a GID.
struct Subnet {
  AddressFamily family;
  std::array<std::uint8_t, 16> address;
  int bits;
};

/// For each of config.numRmaCtx and config.numRmaSig.
inline constexpr int kMostRmaContextsOrSignals = 1024;

/// "2.32.7" for 23207.
std::string describe_version(int code);

/// A communicator takes its own copy at init, since clients set variables after loading the library.
struct Settings {
  /// Reads the environment, then NCCL's configuration files, and prints what is wrong with them, once a process. A bad
  /// TUTTI_ value is an ncclInvalidArgument. A bad NCCL_ value gives way to what NCCL would use.
  static Settings load();

  /// The same for `nccl_version` alone, whatever is wrong with the others.
  static int load_nccl_version();

  /// Whether the variable of this name has a value, and so wins over an ncclConfig_t.
  bool is_set(std::string_view name) const;
  std::vector<std::string_view> names_set;  ///< They point into the table.

  LogLevel debug = LogLevel::None;  // NCCL_DEBUG
  std::string debug_file;           // NCCL_DEBUG_FILE
  std::string trace_file;           // TUTTI_TRACE
  std::string profiler_plugin;      // NCCL_PROFILER_PLUGIN
  bool ras_enable = true;           // NCCL_RAS_ENABLE
  std::string ras_address;          // NCCL_RAS_ADDR
  std::string communicator_name;    // config.commName

  int nccl_version = NCCL_VERSION_CODE;  // TUTTI_NCCL_VERSION
  std::optional<Backend> backend;        // TUTTI_BACKEND
  std::optional<bool> blocking;          // NCCL_COMM_BLOCKING
  std::optional<int> max_blocks;         // TUTTI_MAX_CTAS, else NCCL_MAX_CTAS, else NCCL_MAX_NCHANNELS
  std::string algorithm;                 // TUTTI_ALGO
  std::string profile;                   // TUTTI_PROFILE
  std::optional<bool> copy_engines;      // TUTTI_COPY_ENGINES, else NCCL_CTA_POLICY, else config.CTAPolicy
  bool graph_mixing = true;              // NCCL_GRAPH_MIXING_SUPPORT, else config.graphUsageMode
  bool launch_order_implicit = false;    // NCCL_LAUNCH_ORDER_IMPLICIT
  bool remote_sync_domain = true;        // NCCL_MEM_SYNC_DOMAIN
  int rma_contexts = 1;                  // NCCL_NUM_RMA_CTX, else config.numRmaCtx
  int rma_signals = 1;                   // config.numRmaSig
  bool wide_packets = true;              // False if NCCL_PROTO rules out LL128

  bool p2p_disable = false;           // NCCL_P2P_DISABLE, or NCCL_P2P_LEVEL=LOC
  std::optional<P2pLevel> p2p_level;  // NCCL_P2P_LEVEL
  bool shm_disable = false;           // NCCL_SHM_DISABLE
  std::string host_id;                // NCCL_HOSTID

  bool mnnvl_enable = true;         // NCCL_MNNVL_ENABLE
  std::optional<int> mnnvl_clique;  // NCCL_MNNVL_CLIQUE_ID
  bool nvls_enable = true;          // NCCL_NVLS_ENABLE
  bool switch_reduce = false;       // TUTTI_SWITCH_REDUCE
  bool multicast = false;           // TUTTI_MULTICAST

  std::string comm_id;                         // NCCL_COMM_ID
  std::string socket_ifname;                   // NCCL_SOCKET_IFNAME
  std::optional<AddressFamily> socket_family;  // NCCL_SOCKET_FAMILY
  std::string net;                             // NCCL_NET, else config.netName
  bool net_from_config = false;                // True if it was the second
  std::string net_plugin;                      // NCCL_NET_PLUGIN
  std::optional<int> traffic_class;            // config.trafficClass, for a plugin
  std::string topology_file;                   // NCCL_TOPO_FILE
  int socket_threads = 1;                      // NCCL_SOCKET_NTHREADS
  int sockets_per_thread = 1;                  // NCCL_NSOCKS_PERTHREAD
  int max_net_peers = 32768;                   // TUTTI_MAX_NET_PEERS

  bool ib_disable = false;                         // NCCL_IB_DISABLE
  std::string ib_hca;                              // NCCL_IB_HCA
  std::optional<int> ib_gid_index;                 // NCCL_IB_GID_INDEX
  std::optional<AddressFamily> ib_address_family;  // NCCL_IB_ADDR_FAMILY
  std::optional<Subnet> ib_address_range;          // NCCL_IB_ADDR_RANGE
  int ib_roce_version = 2;                         // NCCL_IB_ROCE_VERSION_NUM
  int ib_pkey_index = 0;                           // NCCL_IB_PKEY
  std::optional<int> ib_pkey;                      // NCCL_IB_PKEY_VALUE
  std::optional<int> ib_traffic_class;             // NCCL_IB_TC
  int ib_service_level = 0;                        // NCCL_IB_SL
  int ib_timeout = 20;                             // NCCL_IB_TIMEOUT
  int ib_retry_count = 7;                          // NCCL_IB_RETRY_CNT
  bool ib_relaxed_ordering = true;                 // NCCL_IB_PCI_RELAXED_ORDERING
  int ib_queue_pairs = 1;                          // NCCL_IB_QPS_PER_CONNECTION
  bool ib_ece = true;                              // NCCL_IB_ECE_ENABLE
  std::optional<bool> cross_rails;                 // NCCL_CROSS_NIC
  std::optional<PciDistance> gdr_level;            // NCCL_NET_GDR_LEVEL

  double init_seconds = 600;              // TUTTI_INIT_SECONDS
  double heartbeat_seconds = 30;          // TUTTI_HEARTBEAT_SECONDS
  double stall_seconds = 60;              // TUTTI_STALL_SECONDS
  std::optional<double> timeout_seconds;  // TUTTI_TIMEOUT_SECONDS
};

}  // namespace tutti
