#include "backend/cuda/handles.hpp"

#include <fcntl.h>

namespace tutti {

OwnedHandle OwnedHandle::at(const void* address) {
  CUmemGenericAllocationHandle handle = 0;
  const CUresult result = driver().cuMemRetainAllocationHandle(&handle, const_cast<void*>(address));
  return OwnedHandle(result == CUDA_SUCCESS ? handle : 0);
}

/// CUDA does not promise that its descriptors close on exec.
Descriptor adopt_descriptor(int number) {
  fcntl(number, F_SETFD, FD_CLOEXEC);
  return Descriptor(number);
}

Descriptor export_descriptor(CUmemGenericAllocationHandle handle) {
  int number = -1;
  const CUresult result =
      driver().cuMemExportToShareableHandle(&number, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  return result == CUDA_SUCCESS ? adopt_descriptor(number) : Descriptor();
}

std::optional<FabricHandle> export_fabric_handle(CUmemGenericAllocationHandle handle) {
  FabricHandle shared{};
  const CUresult result = driver().cuMemExportToShareableHandle(shared.data(), handle, kFabricHandleType, 0);
  return result == CUDA_SUCCESS ? std::optional(shared) : std::nullopt;
}

/// CUDA takes a descriptor by value, and a fabric handle by address.
CUmemGenericAllocationHandle import_handle(const MemoryHandle& shared) {
  CUmemGenericAllocationHandle handle = 0;
  if (const FabricHandle* const named = std::get_if<FabricHandle>(&shared)) {
    FabricHandle copy = *named;
    check(driver().cuMemImportFromShareableHandle(&handle, copy.data(), kFabricHandleType),
          "import GPU memory from another host");
    return handle;
  }
  const std::intptr_t number = std::get<Descriptor>(shared).get();
  check(driver().cuMemImportFromShareableHandle(&handle, reinterpret_cast<void*>(number),  // NOLINT(*-int-to-ptr)
                                                CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
        "import a peer's GPU memory");
  return handle;
}

bool is_empty(const MemoryHandle& shared) {
  const Descriptor* const descriptor = std::get_if<Descriptor>(&shared);
  return descriptor != nullptr && !*descriptor;
}

}  // namespace tutti
