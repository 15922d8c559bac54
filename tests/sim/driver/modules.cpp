// Loading and launching kernels. A fat binary must suit the GPU and the driver, and then its twins run in its place.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <span>

#include "first_launches.hpp"
#include "graphs.hpp"
#include "grid.hpp"

namespace sim {
namespace {

constexpr int kNewestPtx = 90;  // Later machine code is built from this too.
constexpr std::size_t kMostArgumentBytes = 4096;

struct FatBinaryHeader {
  std::uint32_t magic;
  std::uint16_t version, header_bytes;
  std::uint64_t bytes;
};

struct Image {
  static constexpr std::uint16_t kPtx = 1;
  static constexpr std::uint64_t kZstandard = 0x8000;

  std::uint16_t kind, version;
  std::uint32_t header_bytes;
  std::uint64_t bytes, unused;
  std::uint16_t minor_version, major_version;
  std::uint32_t architecture;
  std::uint64_t name, flags;

  /// Machine code runs on later GPUs of its own major version, and PTX on all later ones.
  bool suits(unsigned gpu) const { return architecture <= gpu && (kind == kPtx || architecture / 10 == gpu / 10); }
};

std::string_view whole(const void* fat_binary) {
  FatBinaryHeader header{};
  std::memcpy(&header, fat_binary, sizeof header);
  require(header.magic == 0xba55ed50, CUDA_ERROR_INVALID_IMAGE, "it is not a fat binary");
  return {static_cast<const char*>(fat_binary), header.header_bytes + header.bytes};
}

std::vector<Image> images_in(std::string_view fat_binary) {
  std::vector<Image> images;
  for (std::size_t at = sizeof(FatBinaryHeader); at < fat_binary.size();) {
    std::memcpy(&images.emplace_back(), fat_binary.data() + at, sizeof(Image));
    at += images.back().header_bytes + images.back().bytes;
  }
  return images;
}

/// A driver takes machine code from any toolkit of its own major version or an earlier one.
void require_driver_for(const std::vector<Image>& images) {
  const int driver = machine().driver_version;
  require(driver / 1000 >= CUDA_VERSION / 1000, CUDA_ERROR_INVALID_IMAGE, "the toolkit is too new for the driver");
  for (const Image& image : images)
    require(driver >= 12040 || (image.flags & Image::kZstandard) == 0, CUDA_ERROR_INVALID_IMAGE,
            "the driver cannot read this compression");
}

/// CI builds for one architecture, with whichever toolkit it has. $SIM_RELEASE names a small fat binary with a
/// release's architectures. Every module is then judged by that one, and as if CUDA 12 had built it.
Image choose_image(std::string_view fat_binary, unsigned architecture) {
  std::vector<Image> images = images_in(fat_binary);
  if (const char* const release = std::getenv("SIM_RELEASE")) {
    std::ifstream file(release);
    images = images_in(std::string(std::istreambuf_iterator<char>(file), {}));
  } else {
    require_driver_for(images);
  }
  std::erase_if(images, [&](const Image& image) { return !image.suits(architecture); });
  require(!images.empty(), CUDA_ERROR_NO_BINARY_FOR_GPU, "there is no image for the GPU's architecture");
  return std::ranges::max(images, {}, [](const Image& image) { return std::pair(image.kind, image.architecture); });
}

struct Module {
  const Context* context;
  const TwinModule* twins;
  int architecture;  // That its code was compiled for.
};

struct Function {
  const Module* module;
  const Twin* twin;
};

std::vector<const TwinModule*>& twin_modules() { return lasting<std::vector<const TwinModule*>>(); }

void apply(const CUlaunchAttribute& attribute, const Function& function, CUstream handle) {
  const Stream& stream = stream_of(handle);
#if CUDA_VERSION >= 12030
  // Tasks start in the order of their submission, so what waits for the event comes after the kernel's start.
  if (attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT) {
    require(machine().driver_version >= 12030, CUDA_ERROR_INVALID_VALUE, "the driver knows no such attribute");
    return record(attribute.value.launchCompletionEvent.event, handle);
  }
#endif
  if (attribute.id == CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN) return;
  if (attribute.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
    fail("launch attribute " + std::to_string(attribute.id) + " is not simulated");
  if (attribute.value.programmaticStreamSerializationAllowed == 0) return;
  require(function.module->architecture >= 90, CUDA_ERROR_NOT_SUPPORTED,
          "code for less than sm_90 cannot wait for the kernel before it, so it may not start early");
  require(stream.capture == nullptr || machine().driver_version >= 12030, CUDA_ERROR_NOT_SUPPORTED,
          "before CUDA 12.3 a graph cannot hold an early start");
}

}  // namespace

TwinModule::TwinModule(const char* fat_binary, std::initializer_list<Twin> twins)
    : fat_binary(fat_binary), twins(twins) {
  twin_modules().push_back(this);
}

}  // namespace sim

using namespace sim;

/// Like the real one, it waits for the context's kernels.
CUresult cuModuleLoadData(CUmodule* module, const void* fat_binary) {
  return api([&] {
    const Context& context = current_context();
    const Image image = choose_image(whole(fat_binary), machine().gpus[context.gpu].architecture);
    const auto twins = std::ranges::find(twin_modules(), whole(fat_binary),
                                         [](const TwinModule* known) { return whole(known->fat_binary); });
    if (twins == twin_modules().end())
      fail("the fat binary has no twins. The library and the stand-in must come from one build");
    wait_for_context(context);
    Handles<Module>::add(
        module, std::make_shared<Module>(Module{&context, *twins, std::min<int>(image.architecture, kNewestPtx)}));
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return api([&] {
    const Module& module = *Handles<Module>::find(handle);
    const auto twin = std::ranges::find(module.twins->twins, std::string_view(name), &Twin::name);
    require(twin != module.twins->twins.end(), CUDA_ERROR_NOT_FOUND, "the module has no such kernel");
    Handles<Function>::add(function, std::make_shared<Function>(Function{&module, &*twin}));
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return api([&] {
    const int architecture = Handles<Function>::find(function)->module->architecture;
    if (attribute != CU_FUNC_ATTRIBUTE_PTX_VERSION && attribute != CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)
      fail("that function attribute is not simulated");
    *value = attribute == CU_FUNC_ATTRIBUTE_PTX_VERSION ? architecture : 0;  // A twin's stack is its fiber's.
  });
}

CUresult cuCtxSynchronize() {
  return api([&] {
    forbid_during_captures();
    wait_for_context(current_context());
  });
}

CUresult cuCtxGetLimit(std::size_t* value, CUlimit limit) {
  return api([&] {
    current_context();
    if (limit != CU_LIMIT_STACK_SIZE) fail("that limit is not simulated");
    *value = 1024;
  });
}

CUresult cuCtxSetLimit(CUlimit /*limit*/, std::size_t /*value*/) {
  return api([&] { fail("changing a limit is not simulated"); });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction handle, void** parameters, void** /*extra*/) {
  linger_if_first(config->hStream);
  return api([&] {
    const Function& function = *Handles<Function>::find(handle);
    const Twin& twin = *function.twin;
    const Stream& stream = stream_of(config->hStream);
    const int blocks = static_cast<int>(config->gridDimX), warps = static_cast<int>(config->blockDimX / 32);
    require(function.module->context == stream.context, CUDA_ERROR_INVALID_HANDLE,
            "the kernel and the stream differ in context");
    require(blocks > 0 && warps > 0 && warps <= twin.most_warps && twin.argument_bytes <= kMostArgumentBytes,
            CUDA_ERROR_INVALID_VALUE, "the launch is empty, or beyond the kernel's bounds");
    for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs))
      apply(attribute, function, config->hStream);
    const auto* const arguments = static_cast<const std::byte*>(parameters[0]);
    const Launch launch{&twin, stream.context->gpu, blocks, warps, {arguments, arguments + twin.argument_bytes}};
    submit(config->hStream, {CU_GRAPH_NODE_TYPE_KERNEL, [launch] { return run_grid(launch); }, {}, config->gridDimX});
  });
}
