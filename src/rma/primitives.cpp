#include "rma/primitives.hpp"

#include "algos/one_sided.hpp"

namespace tutti {
namespace {

constexpr const char* kBoardsKey = "boards";

}  // namespace

Primitives::Primitives(Resources& resources, Fault& fault)
    : home_(resources, fault),
      boards_(home_, (home_.control.size() + kMaxSemaphores) * sizeof(Line)),
      kernel_(home_.device.kernel(one_sided_module, "one_sided")),
      lines_taken_(home_.control.size()) {
  home_.control.publish(kBoardsKey, to_bytes(boards_.infos()));
}

PeerConnection& Primitives::connection(int peer) {
  home_.check_peer(peer);
  std::unique_lock lock(mutex_);
  if (const auto found = connections_.find(peer); found != connections_.end()) return *found->second;
  lock.unlock();
  const auto report = [&] { home_.report_waiting_for(peer); };
  const auto infos =
      peer == home_.control.rank()
          ? boards_.infos()
          : from_bytes<Boards::Infos>(home_.control.look_up(peer, kBoardsKey, home_.fault, report).value);
  auto made = std::make_unique<PeerConnection>(home_, boards_, infos);
  lock.lock();
  return *connections_.try_emplace(peer, std::move(made)).first->second;
}

void Primitives::settle() {
  std::vector<PeerConnection*> all;
  std::unique_lock lock(mutex_);
  for (const auto& [peer, connection] : connections_) all.push_back(connection.get());
  lock.unlock();
  for (PeerConnection* const connection : all) connection->settle();
}

int Primitives::take_line() {
  const std::lock_guard lock(mutex_);
  if (lines_taken_ == home_.control.size() + kMaxSemaphores)
    fail(ncclInvalidUsage, "this rank has created {} semaphores, which is the limit for one communicator",
         kMaxSemaphores);
  return lines_taken_++;
}

DeviceSemaphore Primitives::waiting(int peer, int line, bool signalled_by_host) const {
  const bool on_device = !signalled_by_host && signals_on_device(home_, peer);
  return {.channel = {.semaphores = &line_of(on_device ? boards_.device : boards_.host, line).inbound, .peer = peer},
          .consumed = &line_of(boards_.device, line).consumed,
          .watch = home_.resources.context().watch};
}

std::size_t Primitives::gpu_bytes() const {
  const Memory& board = *boards_.device.memory();
  return board.on_gpu() ? board.size() : 0;
}

}  // namespace tutti
