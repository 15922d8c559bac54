#include <algorithm>

#include "comm/collectives.hpp"
#include "plan/cost.hpp"

namespace tutti {
namespace {

class SoloCollectives : public Collectives {
 public:
  explicit SoloCollectives(Device& device)
      : kernel_(device.kernel(solo_module, "solo")), on_gpu_(device.info().backend == Backend::Cuda) {}

  void launch(std::span<const Work> works, Launcher& launcher) override {
    for (const Work& work : works) {
      const Call& call = work.call;
      if (call.send != call.recv || call.signature.op == Op::PreMulSum)
        launcher.launch({kernel_, estimate(work).blocks, kMaxWarpsPerBlock, &call, false});
    }
  }

  Estimate estimate(const Work& work) const override {
    const int most = !on_gpu_ ? 1 : work.max_blocks > 0 ? work.max_blocks : kMostBlocks;
    const int blocks = static_cast<int>(std::clamp<std::int64_t>(work.call.bytes() / kBytesPerBlock, 1, most));
    const LinkCosts& costs = costs_of(on_gpu_ ? LinkClass::SharedGpu : LinkClass::Cpu);
    return {"copy", blocks, costs.launch + static_cast<double>(work.call.bytes()) / costs.block_rate / blocks};
  }

 private:
  static constexpr int kMostBlocks = 32;
  static constexpr std::int64_t kBytesPerBlock = 64 << 10;

  Kernel kernel_;
  bool on_gpu_;
};

}  // namespace

std::unique_ptr<Collectives> make_solo_collectives(Device& device) { return std::make_unique<SoloCollectives>(device); }

}  // namespace tutti
