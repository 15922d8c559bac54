#include "allocation.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "multicast.hpp"

namespace sim {
namespace {

/// A memfd's name tells the importer whose memory it is.
constexpr std::string_view kFilePrefix = "simulated-gpu-";

struct FabricHandle {
  File::Name file;
  int exporter;  // Its GPU.
};
constexpr std::size_t kFabricHandleBytes = 64;

struct OpenFiles {
  std::mutex mutex;  // Kernels open files too.
  std::map<ino_t, std::weak_ptr<File>> by_inode;
};

struct stat status_of(int descriptor) {
  struct stat status {};
  fstat(descriptor, &status);
  return status;
}

std::shared_ptr<File> file_of_descriptor(int descriptor) {
  std::shared_ptr<File> file = File::open({getpid(), descriptor, status_of(descriptor).st_ino});
  require(file != nullptr, CUDA_ERROR_INVALID_VALUE, "the descriptor is not of GPU memory");
  return file;
}

std::shared_ptr<File> file_of_fabric_handle(const void* shared) {
  FabricHandle handle{};
  std::memcpy(&handle, shared, sizeof handle);
  const int importer = current_context().gpu;
  require_handle_types(importer, kFabricHandleType);
  require(!machine().has_defect("fabric-import-fails", importer), CUDA_ERROR_ILLEGAL_STATE);
  require(importer == handle.exporter || machine().gpus[importer].nvlinks_to[handle.exporter] > 0,
          CUDA_ERROR_NOT_PERMITTED, "the fabric handle is from another NVLink domain");
  std::shared_ptr<File> file = File::open(handle.file);
  require(file != nullptr, CUDA_ERROR_INVALID_VALUE, "the fabric handle's owner has freed it");
  return file;
}

}  // namespace

std::shared_ptr<File> File::create(int gpu, std::size_t bytes) {
  const int descriptor = memfd_create((std::string(kFilePrefix) + std::to_string(gpu)).c_str(), MFD_CLOEXEC);
  require(descriptor >= 0, CUDA_ERROR_OUT_OF_MEMORY);
  auto file = std::make_shared<File>(descriptor, gpu);
  require(ftruncate(descriptor, static_cast<off_t>(bytes)) == 0, CUDA_ERROR_OUT_OF_MEMORY);
  const std::lock_guard lock(lasting<OpenFiles>().mutex);
  lasting<OpenFiles>().by_inode[file->name().inode] = file;
  return file;
}

std::shared_ptr<File> File::open(const Name& name) {
  const bool is_own = name.process == getpid();
  const std::string path = "/proc/" + std::to_string(name.process) + "/fd/" + std::to_string(name.descriptor);
  std::error_code ignored;
  const std::string target = std::filesystem::read_symlink(path, ignored);
  const std::size_t prefix = target.find(kFilePrefix);
  if (prefix == std::string::npos) return nullptr;
  auto file = std::make_shared<File>(
      is_own ? fcntl(name.descriptor, F_DUPFD_CLOEXEC, 0) : ::open(path.c_str(), O_RDWR | O_CLOEXEC),
      std::stoi(target.substr(prefix + kFilePrefix.size())));
  require(file->descriptor >= 0, CUDA_ERROR_OUT_OF_MEMORY);
  if (file->name().inode != name.inode) return nullptr;

  const std::lock_guard lock(lasting<OpenFiles>().mutex);
  std::weak_ptr<File>& known = lasting<OpenFiles>().by_inode[name.inode];
  if (std::shared_ptr<File> earlier = known.lock()) return earlier;
  known = file;
  return file;
}

File::~File() { close(descriptor); }
File::Name File::name() const { return {getpid(), descriptor, status_of(descriptor).st_ino}; }
std::size_t File::bytes() const { return status_of(descriptor).st_size; }

std::size_t Allocation::bytes() const { return team ? team->bytes() : file->bytes(); }

void require_handle_types(int gpu, unsigned types) {
  if ((types & kFabricHandleType) == 0) return;
  require(machine().has_fabric_handles(gpu), CUDA_ERROR_NOT_SUPPORTED, "the GPU has no fabric handles");
  require(machine().gpus[gpu].domain != 0 && !machine().has_defect("no-imex", gpu), CUDA_ERROR_NOT_PERMITTED);
}

}  // namespace sim

using namespace sim;

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return api([&] {
    if (--Handles<Allocation>::find(handle)->handles == 0) Handles<Allocation>::remove(handle);
  });
}

CUresult cuMemExportToShareableHandle(void* shared, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
                                      unsigned long long /*flags*/) {
  return api([&] {
    const Allocation& allocation = *Handles<Allocation>::find(handle);
    require((allocation.handle_types & type) != 0, CUDA_ERROR_INVALID_VALUE);
    if (type != kFabricHandleType) {
      require((*static_cast<int*>(shared) = dup(allocation.file->descriptor)) >= 0, CUDA_ERROR_OPERATING_SYSTEM);
      return;
    }
    const FabricHandle named{allocation.file->name(), allocation.team ? current_context().gpu : allocation.gpu()};
    std::memcpy(std::memset(shared, 0, kFabricHandleBytes), &named, sizeof named);
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shared,
                                        CUmemAllocationHandleType type) {
  return api([&] {
    const auto descriptor = static_cast<int>(reinterpret_cast<std::intptr_t>(shared));
    const auto file = type == kFabricHandleType ? file_of_fabric_handle(shared) : file_of_descriptor(descriptor);
    Allocation imported{.file = file, .handle_types = type, .is_imported = true};
    if (file->gpu == File::kNoGpu) imported.team = std::make_shared<Team>(file);
    Handles<Allocation>::add(handle, std::make_shared<Allocation>(imported));
  });
}
