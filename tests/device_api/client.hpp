// A program that was compiled with one release of NVIDIA's device headers. client.cpp is built once for each, as a
// module, and runs that release's own device code on the calling thread.
#pragma once
#include <nccl.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace tutti::test {

enum class Connection { None, Full, Rail };

/// What to put in the ncclDevCommRequirements. A release leaves out what it lacks.
struct Wants {
  int lsa_barriers = 0;
  int hybrid_barriers = 0;
  int rail_barriers = 0;
  int world_barriers = 0;
  Connection connection = Connection::None;
  int contexts = 1;
  int signals = 0;
  int counters = 0;
  bool multimem = false;
  bool runtime_version = false;
  std::optional<unsigned> posing_as;  ///< A version.

  // In the list of resources, in this order.
  std::size_t buffer_bytes = 0;
  int own_barriers = 0;  ///< Of LSA, and of GIN if that is connected.
  int packet_blocks = 0;
  int packet_slots = 0;
};

struct TeamFacts {
  int ranks;
  int rank;
  int stride;

  bool operator==(const TeamFacts&) const = default;
};

struct Properties {
  bool device_api;
  bool multimem;
  int gin_type;
};

enum class Barrier { Lsa, OwnLsa, HybridLsa, Hybrid, Rail, World, OwnGin };

struct Address {
  ncclWindow_t window;
  std::size_t offset;
};

/// What follows a put.
struct Actions {
  std::optional<unsigned> signal;
  std::uint64_t add = 0;  ///< Zero for an increment.
  std::optional<unsigned> counter;
};

/// One GIN context. Peers are ranks of the communicator.
class Gin {
 public:
  virtual ~Gin() = default;
  virtual void put(int peer, Address target, Address source, std::size_t bytes, Actions actions = {}) = 0;
  virtual void put_value(int peer, Address target, std::uint64_t value) = 0;
  virtual void put_short(int peer, Address target, std::uint16_t value) = 0;
  virtual void get(int peer, Address target, Address source, std::size_t bytes) = 0;
  virtual void signal(int peer, unsigned signal, std::uint64_t add) = 0;
  virtual void signal(int peer, Address word, std::uint64_t add) = 0;
  virtual void flush() = 0;
  /// These return the value that they then read.
  virtual std::uint64_t wait_for_signal(unsigned signal, std::uint64_t least) = 0;
  virtual std::uint64_t wait_for_signal(Address word, std::uint64_t least) = 0;
  virtual std::uint64_t wait_for_counter(unsigned counter, std::uint64_t least) = 0;
  virtual void reset_signal(unsigned signal) = 0;
};

class Client {
 public:
  virtual ~Client() = default;

  // On the host.
  /// Nothing before 2.29.
  virtual std::optional<Properties> properties(ncclComm_t comm) const = 0;
  /// World, LSA and rail.
  virtual std::vector<TeamFacts> teams(ncclComm_t comm) const = 0;
  /// In a group, the device communicator is ready once that has ended.
  virtual ncclResult_t create(ncclComm_t comm, const Wants& wants) = 0;
  virtual ncclResult_t destroy(ncclComm_t comm) = 0;
  /// Whether the library has kept within the ncclDevComm.
  virtual bool is_guard_intact() const = 0;

  // On the device.
  virtual std::vector<TeamFacts> teams() const = 0;
  virtual std::byte* local_pointer(Address address) const = 0;
  virtual std::byte* lsa_pointer(Address address, int member) const = 0;
  virtual std::byte* peer_pointer(Address address, int peer) const = 0;
  virtual std::byte* multimem_pointer(Address address) const = 0;
  virtual std::byte* multimem_buffer() const = 0;
  virtual ncclWindow_t find_window(const void* address) const = 0;
  virtual std::byte* buffer(int member) const = 0;
  /// Where the packet all-to-all's buffer starts, and where the slots of its last block end.
  virtual std::pair<std::byte*, std::byte*> packet_buffer() const = 0;
  virtual void sync(Barrier barrier, int index, int context = 0) = 0;
  virtual std::unique_ptr<Gin> gin(int context) = 0;
};

extern "C" __attribute__((visibility("default"))) Client* make_client();

}  // namespace tutti::test
