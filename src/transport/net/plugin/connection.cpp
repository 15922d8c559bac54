#include "transport/net/plugin/connection.hpp"

namespace tutti {
namespace {

constexpr std::size_t kFrames = 0;
constexpr std::size_t kPayloads = 1;

}  // namespace

PluginConnection::PluginConnection(const PluginPort& port) : port_(port), sends_(false) {}

PluginConnection::PluginConnection(const PluginPort& port, const Handles& handles)
    : port_(port), sends_(true), handles_(handles) {}

bool PluginConnection::set_up() {
  try {
    if (is_abandoned_) fail(ncclSystemError, "it was given up");
    if (!try_to_open()) return false;
    state_ = State::Open;
  } catch (...) {
    failure_ = current_error().what();
    state_ = State::Failed;
  }
  return true;
}

bool PluginConnection::try_to_open() {
  NetPlugin& plugin = port_.plugin;
  if (!sends_ && state_ == State::New) {
    for (const std::size_t one : {kFrames, kPayloads}) listeners_[one] = plugin.listen(port_.number, handles_[one]);
    state_ = State::Listening;
  }
  for (const std::size_t one : {kFrames, kPayloads}) {
    if (comms_[one] == nullptr)
      comms_[one] = sends_ ? plugin.connect(port_.number, handles_[one]) : plugin.accept(listeners_[one]);
    if (comms_[one] == nullptr) return false;
    if (listeners_[one] != nullptr) plugin.table().close_listener(std::exchange(listeners_[one], nullptr));
  }
  frames_key_ = plugin.register_memory(comms_[kFrames], std::as_writable_bytes(std::span(frames_.get(), 1)), false, {});
  return true;
}

void* PluginConnection::post(void* comm, std::span<std::byte> bytes, void* key) const {
  return sends_ ? port_.plugin.send(comm, bytes, key) : port_.plugin.receive(comm, bytes, key);
}

void* PluginConnection::post_frames(std::span<std::byte> in_slot) {
  return post(comms_[kFrames], in_slot, *frames_key_);
}

PluginConnection::Registration& PluginConnection::registration_of(const Memory& memory) {
  if (const auto found = registrations_.find(&memory); found != registrations_.end()) return found->second;
  const std::shared_ptr<void> current = port_.device.make_current();
  void* const key = port_.plugin.register_memory(comms_[kPayloads], {memory.data(), memory.size()}, memory.on_gpu(),
                                                 port_.takes_dma_buf ? memory.dma_buf() : Descriptor());
  return registrations_[&memory] = {key};
}

bool PluginConnection::post(Payload& payload) {
  Registration& registration = registration_of(*payload.memory);
  payload.request = post(comms_[kPayloads], payload.bytes, registration.key);
  registration.requests += payload.request != nullptr ? 1 : 0;
  return payload.request != nullptr;
}

bool PluginConnection::is_complete(Payload& payload) {
  const std::optional<std::size_t> moved = payloads_tester_.test(port_.plugin, payload.request, false);
  if (!moved) return false;
  Registration& registration = registrations_.at(payload.memory);
  if (!sends_ && !payload.is_flushing) {
    if (*moved != payload.bytes.size())
      throw PluginFailure(ncclSystemError, text("the plugin delivered {} of {} bytes", *moved, payload.bytes.size()));
    if (port_.needs_flush && payload.memory->on_gpu()) {
      payload.is_flushing = true;
      payload.request = port_.plugin.flush(comms_[kPayloads], payload.bytes, registration.key);
      if (payload.request != nullptr) return false;
    }
  }
  --registration.requests;
  return true;
}

void PluginConnection::forget(const Memory& memory) {
  const auto found = registrations_.find(&memory);
  if (found == registrations_.end()) return;
  const Registration registration = registrations_.extract(found).mapped();
  port_.plugin.table().deregister_memory(comms_[kPayloads], registration.key);
  if (registration.requests == 0) return;
  if (!sends_) close();  // Whatever that breaks, since the plugin might yet write there.
  failure_ = "memory was released while the plugin was using it";
  state_ = State::Failed;
}

void PluginConnection::close() {
  const net_abi::Table& table = port_.plugin.table();
  for (const auto& [memory, registration] : std::exchange(registrations_, {}))
    table.deregister_memory(comms_[kPayloads], registration.key);
  if (const auto key = std::exchange(frames_key_, {})) table.deregister_memory(comms_[kFrames], *key);
  for (void* comm : std::exchange(comms_, {}))
    if (comm != nullptr) (sends_ ? table.close_sender : table.close_receiver)(comm);
  for (void* listener : std::exchange(listeners_, {}))
    if (listener != nullptr) table.close_listener(listener);
}

}  // namespace tutti
