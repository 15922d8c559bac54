#include "rma/semaphore.hpp"

namespace tutti {
namespace {

std::string_view name_of(tuttiSemaphoreKind_t kind) {
  constexpr std::array kNames{"a host-to-host semaphore", "a host-to-device semaphore", "a device-to-device semaphore"};
  return kNames.at(kind);
}

}  // namespace

HostSemaphore::HostSemaphore(Primitives& primitives, PeerConnection& connection, tuttiSemaphoreKind_t kind)
    : connection_(connection), kind_(kind) {
  const int slot = primitives.take_slot();
  their_slot_ = from_bytes<int>(connection.exchange(name_of(kind), to_bytes(slot)));
  handle_ = primitives.waiting(connection.peer(), slot, kind != tuttiDeviceToDevice);
  if (kind == tuttiDeviceToDevice) handle_ = connection.signalling(handle_, slot, their_slot_);
}

void HostSemaphore::signal() {
  require(kind_ != tuttiDeviceToDevice, "is signalled by kernels, through its device handle");
  const std::lock_guard lock(signalling_);
  connection_.signal(their_slot_, ++sent_);
}

bool HostSemaphore::wait(double seconds) {
  require(kind_ == tuttiHostToHost, "is awaited by kernels, through its device handle");
  return connection_.rma().await(connection_.peer(), seconds, [this] {
    for (std::uint64_t count = consumed_; handle_.channel.reached(0, count + 1);)
      if (consumed_.compare_exchange_weak(count, count + 1)) return true;
    return false;
  });
}

const DeviceSemaphore& HostSemaphore::device_handle() const {
  require(kind_ != tuttiHostToHost, "has no device handle");
  return handle_;
}

void HostSemaphore::require(bool allowed, std::string_view what) const {
  if (!allowed) fail(ncclInvalidUsage, "{} {}", name_of(kind_), what);
}

}  // namespace tutti
