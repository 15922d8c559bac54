// Every setting that Tutti acts on. The table that parses and documents them is in settings_table.cpp.
#pragma once
#include <optional>
#include <string>

#include "base/log.hpp"

namespace tutti {

enum class Backend { Cuda, Host };
enum class NetworkKind { Verbs, Tcp };
enum class AddressFamily { Ipv4, Ipv6 };

/// How far apart two PCI devices are, nearest first. NCCL calls these LOC, PIX, PXB, PHB and SYS.
enum class PciDistance { Same, Switch, Switches, HostBridge, System };

/// A communicator takes its own copy at init, since clients set variables after loading the library.
struct Settings {
  /// Reads the environment, then NCCL's configuration files. A bad value is an ncclInvalidArgument that names it.
  static Settings load();

  LogLevel debug = LogLevel::None;  // NCCL_DEBUG
  std::string debug_file;           // NCCL_DEBUG_FILE
  std::string trace_file;           // TUTTI_TRACE

  std::optional<Backend> backend;  // TUTTI_BACKEND
  std::optional<bool> blocking;    // NCCL_COMM_BLOCKING
  std::optional<int> max_blocks;   // NCCL_MAX_CTAS, else NCCL_MAX_NCHANNELS
  std::string algorithm;           // TUTTI_ALGO
  std::string profile;             // TUTTI_PROFILE
  bool graph_mixing = true;        // NCCL_GRAPH_MIXING_SUPPORT, else config.graphUsageMode
  bool wide_packets = true;        // False if NCCL_PROTO rules out LL128

  bool p2p_disable = false;  // NCCL_P2P_DISABLE, or NCCL_P2P_LEVEL=LOC
  bool shm_disable = false;  // NCCL_SHM_DISABLE
  std::string host_id;       // NCCL_HOSTID

  std::string comm_id;                         // NCCL_COMM_ID
  std::string socket_ifname;                   // NCCL_SOCKET_IFNAME
  std::optional<AddressFamily> socket_family;  // NCCL_SOCKET_FAMILY
  std::optional<NetworkKind> net;              // NCCL_NET, when it is IB or Socket
  std::string net_plugin;                      // NCCL_NET_PLUGIN, or any other NCCL_NET
  int max_net_peers = 512;                     // TUTTI_MAX_NET_PEERS

  bool ib_disable = false;               // NCCL_IB_DISABLE
  std::string ib_hca;                    // NCCL_IB_HCA
  std::optional<int> ib_gid_index;       // NCCL_IB_GID_INDEX
  std::optional<int> ib_traffic_class;   // NCCL_IB_TC
  int ib_service_level = 0;              // NCCL_IB_SL
  int ib_timeout = 20;                   // NCCL_IB_TIMEOUT
  int ib_retry_count = 7;                // NCCL_IB_RETRY_CNT
  std::optional<PciDistance> gdr_level;  // NCCL_NET_GDR_LEVEL

  double init_seconds = 600;              // TUTTI_INIT_SECONDS
  double heartbeat_seconds = 30;          // TUTTI_HEARTBEAT_SECONDS
  double stall_seconds = 60;              // TUTTI_STALL_SECONDS
  std::optional<double> timeout_seconds;  // TUTTI_TIMEOUT_SECONDS
};

}  // namespace tutti
