#include "transport/net/verbs/gpu_loopback.hpp"

#include <cstring>
#include <numeric>

#include "base/clock.hpp"
#include "base/error.hpp"

namespace tutti {
namespace {

using Pattern = std::array<std::uint32_t, kGpuLoopbackBytes / sizeof(std::uint32_t)>;

Pattern pattern_from(std::uint32_t first) {
  Pattern pattern;
  std::iota(pattern.begin(), pattern.end(), first);
  return pattern;
}

}  // namespace

GpuLoopback::GpuLoopback(const Rail& rail, Device& device, const Memory& gpu, const Settings& settings)
    : host_(device.allocate(kGpuLoopbackBytes, Place::Host)),
      host_key_(rail.register_memory(*host_)),
      gpu_key_(rail.register_memory(gpu)),
      host_address_{reinterpret_cast<std::uintptr_t>(host_->data()), host_key_->lkey},
      gpu_address_{reinterpret_cast<std::uintptr_t>(gpu.data()), gpu_key_->rkey},
      completions_(rail.make_completion_queue(2)),
      loop_(rail, completions_, 2, 0) {
  loop_.connect(loop_.endpoint(), settings);
  self_test(device, gpu);
}

void GpuLoopback::self_test(Device& device, const Memory& gpu) {
  const Pattern inward = pattern_from(0x10000000);
  std::memcpy(host_->data(), inward.data(), kGpuLoopbackBytes);
  loop_.write(host_address_, gpu_address_, kGpuLoopbackBytes);
  wait();
  flush();
  Pattern seen{};
  device.copy(seen.data(), gpu.data(), kGpuLoopbackBytes);
  if (seen != inward) fail(ncclSystemError, "what {} wrote did not reach the GPU", loop_.rail().name());

  const Pattern outward = pattern_from(0x20000000);
  device.copy(gpu.data(), outward.data(), kGpuLoopbackBytes);
  read(kGpuLoopbackBytes);
  if (std::memcmp(host_->data(), outward.data(), kGpuLoopbackBytes) != 0)
    fail(ncclSystemError, "{} read wrong bytes from the GPU", loop_.rail().name());
}

void GpuLoopback::read(std::uint32_t bytes) {
  loop_.read(gpu_address_, host_address_, bytes);
  wait();
}

// Nothing leaves the adapter, so this takes about two microseconds and is worth spinning for.
void GpuLoopback::wait() {
  const Rail& rail = loop_.rail();
  const auto deadline = Clock::now() + std::chrono::seconds(2);
  loop_.post();
  ibv_wc completion{};
  for (bool late = false; rail.poll(completions_, {&completion, 1}).empty(); late = Clock::now() > deadline)
    if (late) fail(ncclSystemError, "{} got no answer from the GPU", rail.name());
  if (completion.status != IBV_WC_SUCCESS)
    fail(ncclSystemError, "{} cannot reach the GPU: {}", rail.name(), verbs().wc_status_str(completion.status));
  loop_.complete(completion);
}

}  // namespace tutti
