#include "backend/cuda/gpu.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include "backend/cuda/nvml.hpp"
#include "base/error.hpp"
#include "base/immortal.hpp"

namespace tutti {
namespace {

#ifdef __aarch64__
constexpr bool kMayBeBesideGrace = true;
#else
constexpr bool kMayBeBesideGrace = false;
#endif

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device), "query the GPU");
  return value;
}

/// For one that an older driver does not know.
bool has_attribute(CUdevice device, CUdevice_attribute which, int since) {
  int value = 0;
  return driver_version() >= since && driver().cuDeviceGetAttribute(&value, which, device) == CUDA_SUCCESS &&
         value != 0;
}

/// The size that NCCL gives the multicast object of its windows.
std::size_t multicast_bytes(CUdevice device) {
  constexpr std::size_t kUnit = std::size_t{4} << 30;
  constexpr int kWideSumsSince = 12020;  // The toolkit whose PTX can add 16-bit floats in fp32.
  if (CUDA_VERSION < kWideSumsSince || !has_attribute(device, kMulticastSupported, kMulticastSince)) return 0;
  std::size_t bytes = 0;
  check(driver().cuDeviceTotalMem(&bytes, device), "query the GPU's memory");
  return round_up(bytes, kUnit);
}

DeviceInfo inspect(CUdevice device) {
  if (attribute(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 0)
    fail(ncclSystemError, "GPU {} does not support CUDA's virtual memory management, which Tutti needs", device);
  DeviceInfo info{.backend = Backend::Cuda, .ordinal = device};
  CUuuid uuid{};
  check(driver().cuDeviceGetUuid_v2(&uuid, device), "query the GPU's UUID");
  std::ranges::copy(uuid.bytes, info.uuid.begin());
  check(driver().cuDeviceGetName(info.model.data(), info.model.size(), device), "query the GPU's name");
  check(driver().cuDeviceGetPCIBusId(info.pci_name.data(), info.pci_name.size(), device),
        "query the GPU's PCI address");
  for (char& letter : info.pci_name) letter = static_cast<char>(std::tolower(letter));
  info.multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  info.architecture = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                      attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  info.gpudirect = attribute(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) != 0;
  // The driver's promise holds within one path. Beside Grace, data may come over PCIe and its semaphore over C2C. NCCL
  // flushes there, and before Hopper.
  info.gpudirect_ordered = info.architecture >= 90 && !kMayBeBesideGrace &&
                           attribute(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >=
                               CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
  info.has_stream_waits = attribute(device, CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS) != 0;
  if (has_attribute(device, kFabricHandlesSupported, kFabricHandlesSince)) info.nvlink_domain = nvlink_domain_of(info);
  info.multicast_bytes = multicast_bytes(device);
  return info;
}

CUcontext primary_context(int ordinal) {
  if (ordinal < 0 || ordinal >= gpu_count())
    fail(ncclInvalidArgument, "there is no GPU {}: this process sees {}", ordinal, gpu_count());
  CUdevice device = 0;
  CUcontext context = nullptr;
  check(driver().cuDeviceGet(&device, ordinal), "find the GPU");
  check(driver().cuDevicePrimaryCtxRetain(&context, device), "start CUDA on the GPU");
  return context;
}

CUstream create_stream() {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return stream;
}

CUmodule load_fat_binary(const Module& module, int architecture) {
  CUmodule loaded = nullptr;
  CUresult result = driver().cuModuleLoadData(&loaded, module.fat_binary);
  const std::uint64_t to_newer = static_cast<const std::uint64_t*>(module.fat_binary)[-1];  // See embed.S.
  if (result == CUDA_ERROR_NO_BINARY_FOR_GPU && to_newer != 0)
    result = driver().cuModuleLoadData(&loaded, static_cast<const std::byte*>(module.fat_binary) + to_newer);
  if (result == CUDA_SUCCESS) return loaded;
  std::string advice = advice_on_driver();
  if (advice.empty() && result == CUDA_ERROR_NO_BINARY_FOR_GPU)
    advice = text(". Build Tutti with -Dgpu_archs={}", architecture);
  fail(ncclUnhandledCudaError, "cannot load kernels for sm_{}: {}{}", architecture, describe(result), advice);
}

/// A launch that needs more stack than the context has would wait for every running kernel.
void make_room_on_stack(CUfunction function) {
  int needed = 0;
  std::size_t limit = 0;
  check(driver().cuFuncGetAttribute(&needed, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function), "query a kernel");
  check(driver().cuCtxGetLimit(&limit, CU_LIMIT_STACK_SIZE), "query the stack's size");
  if (std::cmp_greater(needed, limit)) check(driver().cuCtxSetLimit(CU_LIMIT_STACK_SIZE, needed), "enlarge the stack");
}

struct OpenGpus {
  std::mutex mutex;
  std::map<unsigned long long, Gpu> by_context_id;  // After cudaDeviceReset the same handle has a new id.
};

}  // namespace

int gpu_count() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

Gpu& Gpu::open(std::optional<int> ordinal) {
  check(driver().cuInit(0), "start CUDA");
  CUcontext context = nullptr;
  CUdevice device = 0;
  unsigned long long id = 0;
  if (!ordinal) driver().cuCtxGetCurrent(&context);
  if (context != nullptr && driver().cuCtxGetId(context, &id) != CUDA_SUCCESS) {
    driver().cuCtxGetDevice(&device);  // It has been reset, and the runtime has not yet started it again.
    context = nullptr;
  }
  if (context == nullptr) context = primary_context(ordinal.value_or(device));

  const ContextScope scope(context);
  check(driver().cuCtxGetId(context, &id), "identify the CUDA context");
  check(driver().cuCtxGetDevice(&device), "find the current GPU");
  auto& gpus = immortal<OpenGpus>();
  const std::lock_guard lock(gpus.mutex);
  return gpus.by_context_id.try_emplace(id, context, device).first->second;
}

Gpu::Gpu(CUcontext context, CUdevice device)
    : context_(context),
      device_(device),
      info_(inspect(device)),
      side_stream_(create_stream()),
      launch_order_(context) {}

std::shared_ptr<CUstream_st> Gpu::borrow_stream() {
  const ContextScope scope(context_);
  std::unique_lock lock(lending_);
  if (spare_streams_.empty()) spare_streams_.push_back(create_stream());
  CUstream stream = spare_streams_.back();
  spare_streams_.pop_back();
  lock.unlock();
  return {stream, [this](CUstream returned) {
            const std::lock_guard lock(lending_);
            spare_streams_.push_back(returned);
          }};
}

void Gpu::load(const Module& module) {
  const std::lock_guard lock(mutex_);
  if (modules_.contains(&module)) return;
  const ContextScope scope(context_);
  CUmodule loaded = load_fat_binary(module, info_.architecture);
  for (const Kernel* kernel = module.kernels; *kernel != nullptr; ++kernel) {
    for (Kernel variant = *kernel; variant->symbol != nullptr; ++variant) {
      // Asking for a function loads it, even when CUDA loads lazily.
      CUfunction& function = functions_[variant];
      check(driver().cuModuleGetFunction(&function, loaded, variant->symbol), "load a kernel");
      make_room_on_stack(function);
      int compiled_for = 0;
      check(driver().cuFuncGetAttribute(&compiled_for, CU_FUNC_ATTRIBUTE_PTX_VERSION, function), "query a kernel");
      compiled_for_ = compiled_for;
    }
  }
  modules_.insert(&module);
}

CUfunction Gpu::function(Kernel kernel) {
  const std::lock_guard lock(mutex_);
  return functions_.at(kernel);
}

}  // namespace tutti
