#include "rma/staged_server.hpp"

#include <cstring>

#include "base/limits.hpp"

namespace tutti {
namespace {

using Opcode = StagedRmaHeader::Opcode;

bool is_words(const std::byte* address, std::size_t bytes) {
  return (reinterpret_cast<std::uintptr_t>(address) | bytes) % kWord == 0;
}

}  // namespace

void copy_to_target(Device& device, std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes == 0) return;
  if (device.info().backend == Backend::Host && is_words(to, bytes))
    device.start_copy(to, from, bytes);
  else
    device.copy(to, from, bytes);
}

BounceBuffer::BounceBuffer(Device& device, int ranks)
    : device_(device), memory_(ranks > 1 ? device.allocate(kBytes, Place::Host) : nullptr) {}

Bytes BounceBuffer::read(const std::byte* from, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  device_.copy(memory_->data(), from, bytes);
  return {reinterpret_cast<const char*>(memory_->data()), bytes};
}

void BounceBuffer::write(std::byte* to, std::string_view payload) {
  const std::lock_guard lock(mutex_);
  std::memcpy(memory_->data(), payload.data(), payload.size());
  copy_to_target(device_, to, memory_->data(), payload.size());
}

StagedRmaServer::StagedRmaServer(Device& device, int rank, int ranks, Describe describe)
    : device_(device), rank_(rank), describe_(std::move(describe)), bounce_buffer_(device, ranks) {}

void StagedRmaServer::register_region(std::uint64_t region, std::span<std::byte> memory, bool on_host) {
  const std::lock_guard lock(mutex_);
  registrations_[region] = {memory, on_host, device_.allocation_id(memory.data())};
}

void StagedRmaServer::deregister_region(std::uint64_t region) {
  const std::lock_guard lock(mutex_);
  registrations_.erase(region);
}

Bytes StagedRmaServer::answer(int from, std::string_view request) {
  const auto header = from_bytes<StagedRmaHeader>(request.substr(0, sizeof(StagedRmaHeader)));
  const std::string_view payload = request.substr(sizeof header);
  const bool has_payload = header.opcode != Opcode::Read && header.opcode != Opcode::Load;
  if (header.opcode > Opcode::Message || header.bytes > BounceBuffer::kBytes ||
      payload.size() != (has_payload ? header.bytes : 0))
    fail(ncclRemoteError, "{} sent a garbled one-sided request", describe_(from));

  const std::lock_guard lock(mutex_);
  if (header.opcode == Opcode::Message) {
    messages_[from].emplace_back(payload);
    return {};
  }
  const auto [at, on_host] = locate(header.region, header.offset, header.bytes);
  if ((header.opcode == Opcode::Load || header.opcode == Opcode::Store) &&
      (!on_host || header.bytes != kWord || !is_words(at, kWord)))
    fail(ncclInvalidArgument, "offset {} is not a word of host memory", header.offset);
  if (header.opcode == Opcode::Read) return bounce_buffer_.read(at, header.bytes);
  if (header.opcode == Opcode::Load) return to_bytes(load_acquire(reinterpret_cast<std::uint64_t*>(at)));
  if (header.opcode == Opcode::Store)
    store_release(reinterpret_cast<std::uint64_t*>(at), from_bytes<std::uint64_t>(payload));
  else
    bounce_buffer_.write(at, payload);
  return {};
}

void StagedRmaServer::access(std::uint64_t region, std::uint64_t offset, std::uint64_t bytes, const Use& use) {
  const std::lock_guard lock(mutex_);
  const auto [at, on_host] = locate(region, offset, bytes);
  use(at, on_host);
}

void StagedRmaServer::access_if_registered(std::uint64_t region, std::uint64_t offset, std::uint64_t bytes,
                                           const Use& use) {
  const std::lock_guard lock(mutex_);
  if (!registrations_.contains(region)) return;
  const auto [at, on_host] = locate(region, offset, bytes);
  use(at, on_host);
}

bool StagedRmaServer::try_access(std::uint64_t region, std::uint64_t offset, std::uint64_t bytes, const Use& use) {
  const std::lock_guard lock(mutex_);
  if (find(region) == nullptr) return false;
  const auto [at, on_host] = locate(region, offset, bytes);
  use(at, on_host);
  return true;
}

void StagedRmaServer::fail_as_gone(int owner) const {
  fail(ncclInvalidUsage, "{} has freed or deregistered that memory", describe_(owner));
}

const StagedRmaServer::Registration* StagedRmaServer::find(std::uint64_t region) const {
  const auto found = registrations_.find(region);
  if (found == registrations_.end()) return nullptr;
  const Registration& registration = found->second;
  return device_.allocation_id(registration.memory.data()) == registration.allocation_id ? &registration : nullptr;
}

StagedRmaServer::Located StagedRmaServer::locate(std::uint64_t region, std::uint64_t offset,
                                                 std::uint64_t bytes) const {
  const Registration* const registration = find(region);
  if (registration == nullptr) fail_as_gone(rank_);
  const std::span<std::byte> memory = registration->memory;
  if (!lies_within(offset, bytes, memory.size()))
    fail(ncclInvalidArgument, "{} bytes at offset {} lie outside memory of {} bytes", bytes, offset, memory.size());
  return {memory.data() + offset, registration->on_host};
}

std::optional<Bytes> StagedRmaServer::take_message(int peer) {
  const std::lock_guard lock(mutex_);
  std::deque<Bytes>& messages = messages_[peer];
  if (messages.empty()) return {};
  Bytes first = std::move(messages.front());
  messages.pop_front();
  return first;
}

}  // namespace tutti
