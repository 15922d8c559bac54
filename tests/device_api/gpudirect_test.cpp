// Puts between GPU windows on different hosts, over a plugin that takes GPU memory. They need the simulated driver.
#include <dlfcn.h>

#include "../net/plugin/knobs.hpp"
#include "fixtures.hpp"

namespace tutti::test {
namespace {

class GpuDirect : public OnNewest {
 protected:
  static constexpr std::size_t kBytes = 3 * kMiB + 5;
  static constexpr const char* kPlugin = TUTTI_CLIENTS "/../net/plugin/libnccl-net-v12.so";

  void SetUp() override {
    SKIP_WITHOUT_GPU();
    OnNewest::SetUp();
  }

  /// Rank 0 fills rank 1's window. The plugin must carry it all, and flush it, as it does only for GPU memory.
  static void expect_direct(const std::function<void(Rank&, const Window&)>& put_and_wait) {
    auto& knobs = *static_cast<TestPluginKnobs*>(dlsym(dlopen(kPlugin, RTLD_NOW), "test_plugin_knobs"));
    knobs.takes_gpu_memory = true;
    Job(Layout::even(2, 2), {{"NCCL_NET_PLUGIN", kPlugin}, {"NCCL_NET_GDR_LEVEL", "SYS"}}).run([&](Rank& rank) {
      const Window window(rank, kBytes, 4096);
      if (rank.index == 0) write(window.data, pattern(kBytes, 1));
      const long sent = knobs.bytes_sent, flushes = knobs.flushes;
      rank.barrier();
      put_and_wait(rank, window);
      EXPECT_TRUE(read(window.data, kBytes) == pattern(kBytes, 1));
      rank.barrier();
      EXPECT_GE(knobs.bytes_sent - sent, kBytes);
      EXPECT_GT(knobs.flushes, flushes);
    });
  }
};

TEST_F(GpuDirect, CarriesGinPuts) {
  expect_direct([](Rank& rank, const Window& window) {
    const DevComm comm(rank, kNewest, {.connection = Connection::Full, .signals = 1});
    if (rank.index == 0) comm->gin(0)->put(1, window.at(0), window.at(0), kBytes, {.signal = 0});
    comm->gin(0)->wait_for_signal(0, rank.index);
  });
}

TEST_F(GpuDirect, CarriesOneSidedPuts) {
  expect_direct([](Rank& rank, const Window& window) {
    ncclWaitSignalDesc_t wait{1, 0, 0, 0};
    NCCL_OK(rank.index == 0
                ? ncclPutSignal(window.data, kBytes, ncclUint8, 1, window.handle, 0, 0, 0, 0, rank.comm, rank.stream)
                : ncclWaitSignal(1, &wait, rank.comm, rank.stream));
    device().wait(rank.stream);
  });
}

}  // namespace
}  // namespace tutti::test
