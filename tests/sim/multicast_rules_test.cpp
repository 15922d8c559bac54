// The stand-in's rules for multicast objects and fabric handles, each with a planted fault. The machine has two NVLink
// domains, and GPUs 0 and 1 are in the first, on different hosts.
#include <array>

#include "cuda.hpp"

namespace tutti::test {
namespace {

constexpr int kInAnotherDomain = 2;
constexpr auto kFabric = static_cast<CUmemAllocationHandleType>(0x8);
using Handle = CUmemGenericAllocationHandle;
using FabricHandle = std::array<char, 64>;

/// CUDA 12.0 declares none of the multicast functions.
template <class... Arguments>
CUresult multicast(const std::string& name, Arguments... arguments) {
  return reinterpret_cast<CUresult (*)(Arguments...)>(driver_symbol(("cuMulticast" + name).c_str()))(arguments...);
}

class SwitchRules : public DriverTest {
 protected:
  SwitchRules() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  Handle create_object() const {
    const struct {
      unsigned members;
      std::size_t bytes;
      unsigned long long handle_types, flags;
    } wanted{2, page, 0, 0};
    Handle object = 0;
    EXPECT_EQ(multicast("Create", &object, &wanted), CUDA_SUCCESS);
    return object;
  }

  CUresult bind(Handle object, CUdeviceptr memory, std::size_t offset = 0) const {
    return multicast("BindAddr", object, offset, memory, page, 0ULL);
  }

  CUresult map(Handle handle, CUdeviceptr& address) const {
    CUDA_OK(cuMemAddressReserve, &address, page, 0, 0, 0);
    return CUDA(cuMemMap, address, page, 0, handle, 0);
  }

  Handle create_memory(int gpu, CUmemAllocationHandleType type) const {
    CUmemAllocationProp wanted = properties(gpu);
    wanted.requestedHandleTypes = type;
    Handle memory = 0;
    CUDA_OK(cuMemCreate, &memory, page, &wanted, 0);
    return memory;
  }
};

TEST_F(SwitchRules, NothingIsBoundOrMappedUntilAllHaveJoined) {
  const Handle object = create_object();
  CUdeviceptr address = 0;
  ASSERT_EQ(multicast("AddDevice", object, 0), CUDA_SUCCESS);
  EXPECT_EQ(bind(object, map_page(0)), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(map(object, address), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(multicast("AddDevice", object, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(multicast("AddDevice", object, kInAnotherDomain), CUDA_ERROR_INVALID_DEVICE);
  ASSERT_EQ(multicast("AddDevice", object, 1), CUDA_SUCCESS);
  EXPECT_EQ(bind(object, map_page(0)), CUDA_SUCCESS);
  EXPECT_EQ(map(object, address), CUDA_SUCCESS);
}

TEST_F(SwitchRules, BindingsAreWholePagesOfAMembersMemory) {
  const Handle object = create_object();
  for (const int gpu : {0, 1}) ASSERT_EQ(multicast("AddDevice", object, gpu), CUDA_SUCCESS);
  CUdeviceptr plain = 0;
  CUDA_OK(cuMemAlloc, &plain, page);
  for (const CUresult wrong : {bind(object, plain), bind(object, map_page(kInAnotherDomain)),
                               bind(object, map_page(0), 4096), bind(object, map_page(0), page)})
    EXPECT_EQ(wrong, CUDA_ERROR_INVALID_VALUE);
  ASSERT_EQ(bind(object, map_page(0)), CUDA_SUCCESS);
  EXPECT_EQ(bind(object, map_page(0)), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(multicast("Unbind", object, 0, std::size_t{0}, page / 2), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(multicast("Unbind", object, 0, std::size_t{0}, page), CUDA_SUCCESS);
}

TEST_F(SwitchRules, MultimemNeedsAFenceAndAnAddressThatAllHaveBound) {
  const Handle object = create_object();
  for (const int gpu : {0, 1}) ASSERT_EQ(multicast("AddDevice", object, gpu), CUDA_SUCCESS);
  const CUdeviceptr own = page_of(0), theirs = map_page(1);
  CUdeviceptr all = 0;
  ASSERT_EQ(map(object, all), CUDA_SUCCESS);
  ASSERT_EQ(grant(all, 0), CUDA_SUCCESS);
  ASSERT_EQ(grant(theirs, 1), CUDA_SUCCESS);
  ASSERT_EQ(bind(object, own), CUDA_SUCCESS);
  EXPECT_DEATH(perform(Deed::StoreToAll, all), "GPU 1 has bound nothing");
  ASSERT_EQ(bind(object, theirs), CUDA_SUCCESS);
  EXPECT_DEATH(perform(Deed::StoreToAll, own), "at an ordinary address");
  EXPECT_DEATH(perform(Deed::StoreToAll, all + 8), "misaligned");
  EXPECT_DEATH(perform(Deed::StoreToAllAfterAPoll, all), "no alias fence");
  EXPECT_DEATH(perform(Deed::StoreRow, all), "ordinary access at a multicast address");
  perform(Deed::StoreToAll, all);
  EXPECT_EQ(word_at(own) + word_at(theirs), 2);
}

TEST_F(SwitchRules, AFabricHandleWorksWithinItsDomainWhileItsOwnerKeepsIt) {
  FabricHandle near{}, far{};
  Handle imported = 0;
  CUdeviceptr address = 0;
  const Handle memory = create_memory(1, kFabric);
  EXPECT_EQ(
      CUDA(cuMemExportToShareableHandle, &near, create_memory(1, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR), kFabric, 0),
      CUDA_ERROR_INVALID_VALUE);
  CUDA_OK(cuMemExportToShareableHandle, &near, memory, kFabric, 0);
  CUDA_OK(cuMemExportToShareableHandle, &far, create_memory(kInAnotherDomain, kFabric), kFabric, 0);
  EXPECT_EQ(CUDA(cuMemImportFromShareableHandle, &imported, &far, kFabric), CUDA_ERROR_NOT_PERMITTED);
  EXPECT_EQ(grant(map_page(1), 0), CUDA_ERROR_INVALID_DEVICE);

  CUDA_OK(cuMemImportFromShareableHandle, &imported, &near, kFabric);
  ASSERT_EQ(map(imported, address), CUDA_SUCCESS);
  EXPECT_EQ(grant(address, 0), CUDA_SUCCESS);
  CUDA_OK(cuMemUnmap, address, page);
  CUDA_OK(cuMemRelease, imported);
  CUDA_OK(cuMemRelease, memory);
  EXPECT_EQ(CUDA(cuMemImportFromShareableHandle, &imported, &near, kFabric), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace tutti::test
