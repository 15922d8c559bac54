// Rules that one GPU can check. The same program runs on the stand-in and on the real driver, which must agree.
#include <atomic>
#include <thread>

#include "cuda.hpp"

extern "C" const char fat_binary_for_sm75[];

namespace tutti::test {
namespace {

class Contexts : public DriverTest {
 protected:
  /// Makes another context on the same GPU current.
  static void enter_another() {
    CUcontext made = nullptr;
    const auto create = reinterpret_cast<CUresult (*)(CUcontext*, unsigned, CUdevice)>(driver_symbol("cuCtxCreate_v2"));
    ASSERT_EQ(create(&made, 0, 0), CUDA_SUCCESS);
  }
};

TEST_F(Contexts, AreNeededToMakeAStreamOrAnEventOrLoadAModule) {
  std::thread([] {
    CUstream made = nullptr;
    CUevent event = nullptr;
    CUmodule module = nullptr;
    EXPECT_EQ(CUDA(cuStreamCreate, &made, 0), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(CUDA(cuEventCreate, &event, 0), CUDA_ERROR_INVALID_CONTEXT);
    EXPECT_EQ(CUDA(cuModuleLoadData, &module, fat_binary_planted), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
}

TEST_F(Contexts, AnEventIsRecordedOnlyInItsOwnButAwaitedInAny) {
  CUevent event = new_event();
  EXPECT_EQ(CUDA(cuEventRecord, event, stream), CUDA_SUCCESS);
  enter_another();
  CUstream foreign = new_stream();
  EXPECT_EQ(CUDA(cuStreamWaitEvent, foreign, event, 0), CUDA_SUCCESS);
  EXPECT_EQ(CUDA(cuEventRecord, event, foreign), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(Contexts, AKernelIsLaunchedOnlyInItsOwn) {
  CUfunction kernel = planted_kernel();
  const PlantedKernel::Arguments arguments{Deed::StoreRow, reinterpret_cast<std::byte*>(page_of(0))};
  EXPECT_EQ(launch(kernel, arguments), CUDA_SUCCESS);
  enter_another();
  stream = new_stream();
  EXPECT_NE(launch(kernel, arguments), CUDA_SUCCESS);
}

using Memory = DriverTest;

TEST_F(Memory, ComesInWholeGranules) {
  const CUmemAllocationProp wanted = properties(0);
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  EXPECT_EQ(page, 2U << 20);
  EXPECT_EQ(CUDA(cuMemCreate, &handle, page + 4096, &wanted, 0), CUDA_ERROR_INVALID_VALUE);
  CUDA_OK(cuMemCreate, &handle, page, &wanted, 0);
  CUDA_OK(cuMemAddressReserve, &address, 2 * page, 0, 0, 0);
  EXPECT_NE(CUDA(cuMemMap, address + 4096, page, 0, handle, 0), CUDA_SUCCESS);
  EXPECT_EQ(CUDA(cuMemMap, address + page, page, 0, handle, 0), CUDA_SUCCESS);
  EXPECT_NE(CUDA(cuMemMap, address + page, page, 0, handle, 0), CUDA_SUCCESS) << "mapped twice";
}

TEST_F(Memory, IsClosedEvenToItsOwnGpuUntilAccessIsGranted) {
  const CUdeviceptr address = map_page(0);
  const CUmemLocation own = properties(0).location;
  unsigned long long flags = 0;
  CUDA_OK(cuMemGetAccess, &flags, &own, address);
  EXPECT_EQ(flags, CU_MEM_ACCESS_FLAGS_PROT_NONE);
  EXPECT_EQ(grant(address, 0), CUDA_SUCCESS);
  CUDA_OK(cuMemGetAccess, &flags, &own, address);
  EXPECT_EQ(flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

TEST_F(Memory, IsExportedOnlyIfItWasMadeForThat) {
  for (const auto type : {CU_MEM_HANDLE_TYPE_NONE, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR}) {
    CUmemAllocationProp wanted = properties(0);
    wanted.requestedHandleTypes = type;
    CUmemGenericAllocationHandle handle = 0;
    int file = -1;
    CUDA_OK(cuMemCreate, &handle, page, &wanted, 0);
    const CUresult result =
        CUDA(cuMemExportToShareableHandle, &file, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    EXPECT_EQ(result == CUDA_SUCCESS, type != CU_MEM_HANDLE_TYPE_NONE);
  }
}

using Kernels = DriverTest;

TEST_F(Kernels, NeedAnImageForTheGpusArchitecture) {
  int major = 0;
  CUmodule module = nullptr;
  CUDA_OK(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
  if (major == 7) GTEST_SKIP() << "needs a later GPU";
  EXPECT_EQ(CUDA(cuModuleLoadData, &module, fat_binary_for_sm75), CUDA_ERROR_NO_BINARY_FOR_GPU);
}

TEST_F(Kernels, AreFoundOnlyByTheirNames) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CUDA_OK(cuModuleLoadData, &module, fat_binary_planted);
  EXPECT_EQ(CUDA(cuModuleGetFunction, &function, module, "absent"), CUDA_ERROR_NOT_FOUND);
}

TEST_F(Kernels, KnowTheArchitectureThatTheyWereCompiledFor) {
  int major = 0, compiled_for = 0;
  CUDA_OK(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
  CUDA_OK(cuFuncGetAttribute, &compiled_for, CU_FUNC_ATTRIBUTE_PTX_VERSION, planted_kernel());
  EXPECT_EQ(compiled_for / 10, std::min(major, 9));
}

TEST_F(Kernels, KeepWithinTheirLaunchBounds) {
  EXPECT_NE(launch(planted_kernel(), {}, 1, kMaxWarpsPerBlock + 1), CUDA_SUCCESS);
  EXPECT_NE(launch(planted_kernel(), {}, 0, 1), CUDA_SUCCESS);
}

TEST_F(Kernels, RunEveryWarpOfEveryBlockWithBarriersAndSharedMemory) {
  EXPECT_EQ(perform(Deed::CountWarps, 0, 5, 7), 35);
}

class Captures : public DriverTest {
 protected:
  void begin() const { CUDA_OK(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL); }
  CUresult end() { return CUDA(cuStreamEndCapture, stream, &graph); }

  CUgraph graph = nullptr;
};

TEST_F(Captures, RunNothingUntilTheGraphIsLaunched) {
  const CUdeviceptr word = page_of(0);
  CUgraphExec executable = nullptr;
  begin();
  CUDA_OK(cuMemsetD8Async, word, 7, 1, stream);
  ASSERT_EQ(end(), CUDA_SUCCESS);
  CUDA_OK(cuGraphInstantiateWithFlags, &executable, graph, 0);
  EXPECT_EQ(word_at(word), 0);
  CUDA_OK(cuGraphLaunch, executable, stream);
  EXPECT_EQ(word_at(word), 7);
}

TEST_F(Captures, AreSpoiltByWaitingForTheirStream) {
  begin();
  EXPECT_EQ(CUDA(cuStreamSynchronize, stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(Captures, ForbidUnsafeCallsOnEveryThreadWhoseModeIsNotRelaxed) {
  CUcontext context = nullptr;
  CUDA_OK(cuCtxGetCurrent, &context);
  for (const CUstreamCaptureMode mode : {CU_STREAM_CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_GLOBAL}) {
    const bool is_relaxed = mode == CU_STREAM_CAPTURE_MODE_RELAXED;
    begin();
    std::thread([&] {
      CUstreamCaptureMode exchanged = mode;
      CUdeviceptr memory = 0;
      CUDA_OK(cuCtxSetCurrent, context);
      CUDA_OK(cuThreadExchangeStreamCaptureMode, &exchanged);
      EXPECT_EQ(CUDA(cuMemAlloc, &memory, 8), is_relaxed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }).join();
    EXPECT_EQ(end(), is_relaxed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
}

TEST_F(Captures, WaitForWorkOutsideThemOnlyAsExternal) {
  CUevent event = new_event();
  CUstream other = new_stream();
  CUDA_OK(cuMemsetD8Async, page_of(0), 0, 1, other);
  CUDA_OK(cuEventRecord, event, other);
  begin();
  EXPECT_EQ(CUDA(cuStreamWaitEvent, stream, event, CU_EVENT_WAIT_EXTERNAL), CUDA_SUCCESS);
  EXPECT_EQ(CUDA(cuStreamWaitEvent, stream, event, 0), CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  end();
}

TEST_F(Captures, HaveEventsThatCannotBeQueried) {
  CUevent event = new_event();
  begin();
  CUDA_OK(cuEventRecord, event, stream);
  EXPECT_EQ(CUDA(cuEventQuery, event), CUDA_ERROR_CAPTURED_EVENT);
  end();
}

TEST_F(Captures, EndOnlyOnceEveryStreamHasRejoined) {
  const CUdeviceptr word = page_of(0);
  for (const bool rejoins : {true, false}) {
    CUevent fork = new_event(), join = new_event();
    CUstream other = new_stream();
    begin();
    CUDA_OK(cuEventRecord, fork, stream);
    CUDA_OK(cuStreamWaitEvent, other, fork, 0);
    CUDA_OK(cuMemsetD8Async, word, 1, 1, other);
    CUDA_OK(cuEventRecord, join, other);
    if (rejoins) CUDA_OK(cuStreamWaitEvent, stream, join, 0);
    EXPECT_EQ(end(), rejoins ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  }
}

TEST_F(Captures, KeepAUserObjectUntilTheLastInstanceIsGone) {
  static std::atomic<bool> destroyed;
  destroyed = false;
  CUuserObject object = nullptr;
  CUgraphExec executable = nullptr;
  begin();
  ASSERT_EQ(end(), CUDA_SUCCESS);
  const CUhostFn destroy = [](void* flag) { *static_cast<std::atomic<bool>*>(flag) = true; };
  CUDA_OK(cuUserObjectCreate, &object, &destroyed, destroy, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  CUDA_OK(cuGraphRetainUserObject, graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  CUDA_OK(cuGraphInstantiateWithFlags, &executable, graph, 0);
  CUDA_OK(cuGraphDestroy, graph);
  EXPECT_FALSE(destroyed);
  CUDA_OK(cuGraphExecDestroy, executable);
  for (int nap = 0; nap < 10'000 && !destroyed; ++nap) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_TRUE(destroyed);
}

using Symbols = DriverTest;

TEST_F(Symbols, ExistFromTheVersionThatBroughtThem) {
  int version = 0;
  CUDA_OK(cuDriverGetVersion, &version);
  for (const char* name : {"cuStreamGetCaptureInfo_v2", "cuStreamUpdateCaptureDependencies", "cuGraphAddDependencies",
                           "cuGraphRemoveDependencies"})
    EXPECT_NE(driver_symbol(name), nullptr) << name;
  for (const char* name : {"cuStreamGetCaptureInfo_v3", "cuStreamUpdateCaptureDependencies_v2",
                           "cuGraphAddDependencies_v2", "cuGraphRemoveDependencies_v2"})
    EXPECT_EQ(driver_symbol(name) != nullptr, version >= 12030) << name;
}

using Nvml = DriverTest;

TEST_F(Nvml, FindsAGpuByItsNameInSysfs) {
  void* const nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  if (nvml == nullptr) GTEST_SKIP() << "needs NVML";
  const auto find = reinterpret_cast<int (*)(const char*, void**)>(dlsym(nvml, "nvmlDeviceGetHandleByPciBusId_v2"));
  char name[16] = "";
  void* gpu = nullptr;
  CUDA_OK(cuDeviceGetPCIBusId, name, sizeof name, 0);
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  ASSERT_EQ(reinterpret_cast<int (*)()>(dlsym(nvml, "nvmlInit_v2"))(), 0);
  EXPECT_EQ(find(name, &gpu), 0) << name;
  EXPECT_NE(find("7fff:ff:1f.0", &gpu), 0);
}

}  // namespace
}  // namespace tutti::test
