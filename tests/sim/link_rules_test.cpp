// Rules that take several GPUs or the stand-in's own checks, each with a planted fault. The machine is "bridged":
// GPU 0 has NVLink to GPU 1, PCIe to GPU 2, and here no peer access to GPU 3.
#include <sys/mman.h>

#include "cuda.hpp"
#include "driver/inspect.hpp"

namespace tutti::test {
namespace {

constexpr int kOverNvLink = 1, kOverPcie = 2, kOutOfReach = 3;

class Rules : public DriverTest {
 protected:
  Rules() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  static CUdeviceptr pinned_page() {
    void* address = nullptr;
    CUDA_OK(cuMemHostAlloc, &address, 4096, 0);
    return reinterpret_cast<CUdeviceptr>(address);
  }
};

TEST_F(Rules, AccessIsGrantedOnlyToPeers) {
  EXPECT_EQ(grant(map_page(kOverPcie), 0), CUDA_SUCCESS);
  EXPECT_EQ(grant(map_page(kOutOfReach), 0), CUDA_ERROR_INVALID_DEVICE);
}

TEST_F(Rules, AKernelTouchesOnlyWhatItsGpuWasGranted) {
  const CUdeviceptr peers = map_page(kOverNvLink);
  ASSERT_EQ(grant(peers, kOverNvLink), CUDA_SUCCESS);
  EXPECT_DEATH(perform(Deed::StoreRow, peers), "not granted");
  EXPECT_DEATH(perform(Deed::LoadRow, map_page(0)), "not granted");
  ASSERT_EQ(grant(peers, 0), CUDA_SUCCESS);
  perform(Deed::StoreRow, peers);
  EXPECT_EQ(perform(Deed::LoadRow, peers), 1);
}

TEST_F(Rules, AKernelTouchesNoPageableMemoryAndNothingPastAMapping) {
  std::vector<std::byte> pageable(kRowBytes);
  EXPECT_DEATH(perform(Deed::StoreRow, reinterpret_cast<CUdeviceptr>(pageable.data())), "not mapped");
  CUdeviceptr short_of_a_row = 0;
  CUDA_OK(cuMemAlloc, &short_of_a_row, kRowBytes - 1);
  EXPECT_DEATH(perform(Deed::LoadRow, short_of_a_row), "not mapped");
}

TEST_F(Rules, ACopyNeedsAccessToo) {
  EXPECT_EQ(CUDA(cuMemcpyAsync, map_page(0), page_of(0), 8, stream), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Rules, NoPollCrossesALinkBetweenGpus) {
  EXPECT_EQ(perform(Deed::Poll, page_of(0)) + perform(Deed::Poll, pinned_page()), 0);
  EXPECT_DEATH(perform(Deed::Poll, page_of(kOverNvLink)), "polls across a link");
  EXPECT_DEATH(perform(Deed::Poll, page_of(kOverPcie)), "polls across a link");
}

TEST_F(Rules, LinesCrossOnlyNvLink) {
  for (const CUdeviceptr slot : {page_of(0), page_of(kOverNvLink)}) {
    perform(Deed::StoreLine, slot);
    EXPECT_EQ(word_at(slot), 1);
  }
  EXPECT_DEATH(perform(Deed::StoreLine, page_of(kOverPcie)), "may split it");
  EXPECT_DEATH(perform(Deed::StoreLine, pinned_page()), "may split it");
}

TEST_F(Rules, ABlockThatWaitsForALaterOneIsStuckUnlessBothAreResident) {
  sim::limit_resident_blocks(1);
  EXPECT_EQ(perform(Deed::AwaitLastBlock, page_of(0), 2), 0);
  sim::limit_resident_blocks(0);
  EXPECT_EQ(perform(Deed::AwaitLastBlock, page_of(0), 2), 1);
}

TEST_F(Rules, OnlyCodeForSm90AndLaterMayStartEarly) {
  CUlaunchAttribute early{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  early.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{1, 1, 1, 32, 1, 1, 0, stream, &early, 1};
  PlantedKernel::Arguments arguments{};
  void* parameter = &arguments;
  EXPECT_EQ(CUDA(cuLaunchKernelEx, &config, planted_kernel(), &parameter, nullptr), CUDA_ERROR_NOT_SUPPORTED);
}

TEST_F(Rules, ACallbackMayNotCallCuda) {
  const auto call_from_a_host_function = [&] {
    CUDA_OK(
        cuLaunchHostFunc, stream, [](void*) { CUDA(cuInit, 0); }, nullptr);
    CUDA_OK(cuStreamSynchronize, stream);
  };
  EXPECT_DEATH(call_from_a_host_function(), "a callback may not call");
}

TEST_F(Rules, AnErrorThatTheCallerIgnoresIsRemembered) {
  const CUdeviceptr mapped = map_page(0);
  sim::take_refusals();
  CUDA(cuMemAddressFree, mapped, page);
  const std::vector<std::string> refusals = sim::take_refusals();
  ASSERT_EQ(refusals.size(), 1);
  EXPECT_NE(refusals[0].find("still mapped"), std::string::npos) << refusals[0];
}

TEST_F(Rules, EachKindOfLeakShowsInTheCensus) {
  auto expected = sim::census();
  const CUmemAllocationProp wanted = properties(0);
  CUmemGenericAllocationHandle handle = 0;
  CUgraph graph = nullptr;
  map_page(0);
  new_event();
  CUDA_OK(cuMemCreate, &handle, page, &wanted, 0);
  CUDA_OK(cuMemHostRegister, mmap(nullptr, page, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), page, 0);
  CUDA_OK(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  CUDA_OK(cuStreamEndCapture, stream, &graph);
  for (auto& [kind, count] : expected) ++count;
  EXPECT_EQ(sim::census(), expected);
}

/// test_machines.py checks the counts.
TEST_F(Rules, MovesARowOverEachLink) {
  sim::reset_traffic();
  perform(Deed::StoreLine, page_of(kOverNvLink), 1, 3);
  perform(Deed::StoreRow, pinned_page(), 2);
  EXPECT_EQ(perform(Deed::LoadRow, page_of(kOverPcie)), 0);
}

}  // namespace
}  // namespace tutti::test
