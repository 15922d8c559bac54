#pragma once
#include "transport/net/adapters.hpp"
#include "transport/net/verbs/library.hpp"

namespace tutti {

/// An open adapter with the attributes of one port.
struct OpenPort {
  Owned<ibv_context> context;
  ibv_device_attr limits{};
  ibv_port_attr attributes{};
};

/// Opens what find_adapters() found.
OpenPort open_port(const Adapter& adapter);

int megabits_of(const ibv_port_attr& port);

/// Reads the port's attributes again, and finds where its address now is in the table. Returns whether it is usable.
bool refresh_port(OpenPort& open, Adapter& adapter);

/// Where the port's table has the partition that the settings name, if it has it.
std::optional<int> find_partition(const OpenPort& open, const Adapter& adapter, const Settings& settings);

/// What is left of a RoCE port's addresses after NCCL_IB_ADDR_FAMILY, NCCL_IB_ADDR_RANGE and NCCL_IB_ROCE_VERSION_NUM,
/// in that order. As in NCCL they are wishes: one that would leave nothing is passed over.
std::vector<Gid> preferred_gids(std::vector<Gid> table, const Settings& settings);

}  // namespace tutti
