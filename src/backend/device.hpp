// What the layers above need from a backend: memory that can be shared, and a way to run kernels in order.
#pragma once
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "backend/launcher.hpp"
#include "base/descriptor.hpp"
#include "base/settings.hpp"

namespace tutti {

enum class Place : std::uint8_t {
  Device,  ///< GPU memory. On the host backend, the same as Host.
  Host,    ///< Host memory that kernels can reach too, at the same address.
};

/// Names GPU memory to every process of an NVLink domain, for as long as its owner keeps it.
using FabricHandle = std::array<std::byte, 64>;
using MemoryHandle = std::variant<Descriptor, FabricHandle>;

/// A mapping of memory that this rank, or a peer, allocated. The memory lives until its last mapping is gone.
class Memory {
 public:
  Memory() = default;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  virtual std::byte* data() const = 0;
  virtual std::size_t size() const = 0;
  virtual bool on_gpu() const = 0;
  std::size_t gpu_bytes() const { return on_gpu() ? size() : 0; }

  /// A descriptor from which any process of this host can map the memory, with Device::map.
  virtual Descriptor share() const = 0;

  /// A dma-buf for a network adapter to register. Empty for host memory, and where the driver has no support.
  virtual Descriptor dma_buf() const { return {}; }

  /// Whether a network that cannot register it should give up nothing else to make room.
  virtual bool can_be_staged() const { return false; }

  /// Gives the memory back but keeps its addresses, which captured graphs hold.
  virtual void release() = 0;
  /// After release(). The owner passes nothing and gets zeroed memory; a peer passes what the owner then shares.
  virtual void restore(const MemoryHandle& shared) = 0;
};

/// Reserved addresses, at which shared device memory can be mapped. Every part must be unmapped before it ends.
class AddressRange {
 public:
  AddressRange() = default;
  AddressRange(const AddressRange&) = delete;
  AddressRange& operator=(const AddressRange&) = delete;
  virtual ~AddressRange() = default;

  virtual std::byte* data() const = 0;
  /// Offsets are multiples of Device::page_bytes(), and `bytes` is the whole allocation's.
  virtual void map(std::size_t offset, std::size_t bytes, const MemoryHandle& shared) = 0;
  virtual void unmap(std::size_t offset, std::size_t bytes) noexcept = 0;
};

/// Addresses that stand for memory on each GPU of a team. The NVSwitch copies a store to all of them, and can answer a
/// load with their sum. Every member must have joined before any maps or binds, or that call would block.
class MulticastObject {
 public:
  MulticastObject() = default;
  MulticastObject(const MulticastObject&) = delete;
  MulticastObject& operator=(const MulticastObject&) = delete;
  virtual ~MulticastObject() = default;

  /// Its maker's, for Device::open_multicast.
  virtual MemoryHandle share() const = 0;
  virtual void join() = 0;
  /// Returns its first address. As many addresses again follow its last, with nothing behind them.
  virtual std::byte* map() = 0;

  /// The unit of offsets, addresses and sizes.
  virtual std::size_t page_bytes() const = 0;
  /// `memory` is this GPU's, and shareable. It must be unbound before the object ends.
  virtual void bind(std::size_t offset, std::byte* memory, std::size_t bytes) = 0;
  virtual void unbind(std::size_t offset, std::size_t bytes) noexcept = 0;
};

struct MulticastShape {
  int members;
  std::size_t bytes;
  bool spans_hosts;
};

/// The allocation that holds one of the user's buffers.
struct Allocation {
  std::byte* base = nullptr;
  std::size_t bytes = 0;
  Descriptor shared;  ///< For Device::map.
  bool allows_gpudirect = false;
};

/// GPUs that NVSwitches join across hosts, as in an NVL72 rack.
struct NvlinkDomain {
  std::array<std::uint8_t, 16> cluster;
  std::uint32_t clique;

  // NOLINTNEXTLINE(modernize-use-nullptr): it takes the 0 for a pointer.
  auto operator<=>(const NvlinkDomain&) const = default;
};

/// Trivially copyable, so that ranks can compare theirs.
struct DeviceInfo {
  Backend backend = Backend::Host;
  int ordinal = 0;                  ///< CUDA's number for the GPU, in its own process only.
  std::array<char, 16> uuid{};      ///< The same in every process.
  std::array<char, 16> pci_name{};  ///< As in sysfs, such as "0000:1b:00.0". Empty on the host backend.
  std::array<char, 64> model{};
  int multiprocessors = 1;
  int architecture = 0;           ///< 90 for sm_90.
  bool gpudirect = false;         ///< The driver can register GPU memory with network adapters.
  bool gpudirect_ordered = true;  ///< False if an adapter's writes need a flush before kernels may read them.
  bool has_stream_waits = true;   ///< For 64-bit words.
  std::optional<NvlinkDomain> nvlink_domain;
  std::size_t multicast_bytes = 0;  ///< Of a multicast object that has room for all its memory. Zero without multicast.

  std::string sysfs_path() const { return std::string("/sys/bus/pci/devices/") + pci_name.data(); }
};

/// What the driver says of the way from one GPU to another's memory.
struct PeerAccess {
  enum class NvLink : std::uint8_t { None, Likely, Reported };

  std::optional<bool> is_allowed;  ///< Empty if this process cannot see the other GPU at all.
  NvLink nvlink = NvLink::None;
  int nvlinks = 0;      ///< That lead to the other GPU, directly or through switches. Zero if it is not known.
  int all_nvlinks = 0;  ///< That this GPU has.
};

/// One rank's GPU, or the CPU. Safe to use from any thread, whichever CUDA device is current there.
class Device : public std::enable_shared_from_this<Device> {
 public:
  /// Opens GPU `ordinal`, or the calling thread's current one. Without `backend`, it is host only if there is no GPU.
  static std::shared_ptr<Device> open(std::optional<Backend> backend, std::optional<int> ordinal = {});
  /// The GPUs that this process can see, or zero where open() would choose the host.
  static int count_gpus(std::optional<Backend> backend);

  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  /// While the result lives, code that is not ours finds this GPU current on the calling thread, and may call CUDA
  /// whatever another thread is capturing.
  [[nodiscard]] virtual std::shared_ptr<void> make_current() const { return {}; }

  /// Zeroed, and at least `bytes` long.
  virtual std::unique_ptr<Memory> allocate(std::size_t bytes, Place place) = 0;

  /// Maps what Memory::share gave. `bytes` is that memory's size().
  virtual std::unique_ptr<Memory> map(const MemoryHandle& shared, std::size_t bytes, Place place) = 0;

  virtual std::unique_ptr<AddressRange> reserve(std::size_t bytes) = 0;
  /// The unit in which device memory is allocated and mapped.
  virtual std::size_t page_bytes() const = 0;

  /// Only if info() has multicast_bytes. It makes a new one, unless it is given the handle that its maker `shared`.
  virtual std::unique_ptr<MulticastObject> open_multicast(const MulticastShape& shape, const MemoryHandle& shared);

  /// While the result lives, host memory that is freed stays pinned, since unpinning waits for every kernel.
  [[nodiscard]] virtual std::shared_ptr<void> put_off_unpinning() { return {}; }

  /// Waits for all work on the GPU, the program's too. That spoils a capture that is under way. Errors are ignored.
  virtual void wait_for_all_work() noexcept {}

  /// Copies between any two places, on no stream of the user's, and returns when the copy is complete.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  /// The same for 64-bit words, without waiting. Both places must stay valid until a later copy() has returned.
  virtual void start_copy(void* to, const void* from, std::size_t bytes) = 0;

  /// Runs one block of a kernel, on no stream of the user's, and returns when it has ended.
  virtual void run(Kernel kernel, const void* arguments, int warps) = 0;

  /// `peer` is another GPU of this host.
  virtual PeerAccess access_to(const DeviceInfo& peer) const = 0;

  /// Memory for the user, which other GPUs of this process can reach. Not zeroed.
  virtual std::unique_ptr<Memory> allocate_buffer(std::size_t bytes) = 0;

  /// Zeroed device memory that share_allocation() knows.
  virtual std::unique_ptr<Memory> allocate_shareable(std::size_t bytes) { return allocate(bytes, Place::Device); }

  /// Nothing if `address` is not in memory that other processes can map.
  virtual std::optional<Allocation> share_allocation(const void* address) = 0;

  /// A handle with which the other hosts of the GPU's NVLink domain can map the allocation that holds `address`.
  /// Empty if it cannot be shared that way.
  virtual std::optional<FabricHandle> share_with_domain(const void* /*address*/) const { return {}; }

  /// As Memory::dma_buf, for whole pages of such memory.
  virtual Descriptor dma_buf(const void* /*address*/, std::size_t /*bytes*/) const { return {}; }

  /// False for host memory, pinned or not, unless that is all that the backend has.
  virtual bool is_gpu_memory(const void* /*address*/) const { return true; }

  /// Differs between allocations that have had the same address. Zero for memory that is not known.
  virtual std::uint64_t allocation_id(const void* address) = 0;

  /// Loads every kernel of `module`, unless that has been done. Do it at init, because loading can wait for a running
  /// kernel.
  virtual void load(const Module& module) = 0;

  virtual std::shared_ptr<Launcher> make_launcher(const Settings& settings) = 0;
};

/// Whether the kernel has one, usable or not.
bool has_gpu_driver();

}  // namespace tutti
