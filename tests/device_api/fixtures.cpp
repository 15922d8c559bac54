#include "fixtures.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

namespace tutti::test {
namespace {

std::string module_of(const std::string& release) { return join(TUTTI_CLIENTS, "/client-", release, ".so"); }

}  // namespace

std::vector<std::string> all_releases() {
  std::vector<std::string> all = kReleasesBeforeGin;
  all.insert(all.end(), kReleasesWithGin.begin(), kReleasesWithGin.end());
  return all;
}

std::unique_ptr<Client> client_of(const std::string& release) {
  void* const module = dlopen(module_of(release).c_str(), RTLD_NOW);
  if (module == nullptr) throw Failure(dlerror());
  return std::unique_ptr<Client>(reinterpret_cast<decltype(&make_client)>(dlsym(module, "make_client"))());
}

void OnNewest::SetUp() {
  if (!std::filesystem::exists(module_of(release())))
    GTEST_SKIP() << "NVIDIA's headers of " << release() << " are absent; ./dev test fetches them";
}

std::string name_of_release(const testing::TestParamInfo<std::string>& release) {
  std::string name = release.param;
  std::ranges::replace(name, '.', '_');
  return name;
}

DevComm::DevComm(Rank& rank, const std::string& release, const Wants& wants)
    : rank_(rank), client_(client_of(release)) {
  NCCL_OK(client_->create(rank.comm, wants));
  EXPECT_TRUE(client_->is_guard_intact());
}

DevComm::~DevComm() {
  if (std::uncaught_exceptions() > 0 || rank_.comm == nullptr) return;
  EXPECT_EQ(client_->destroy(rank_.comm), ncclSuccess);
}

Window::Window(Rank& rank, std::size_t bytes, std::size_t offset, MemoryKind kind)
    : data(rank.allocate(offset + bytes, kind).data.get() + offset), rank_(rank) {
  std::memset(data, 0, bytes);
  NCCL_OK(ncclCommWindowRegister(rank.comm, data, bytes, &handle, NCCL_WIN_DEFAULT));
}

Window::~Window() {
  if (std::uncaught_exceptions() > 0 || rank_.comm == nullptr) return;
  EXPECT_EQ(ncclCommWindowDeregister(rank_.comm, handle), ncclSuccess);
}

Data pattern(std::size_t bytes, std::uint64_t seed) {
  Data values(bytes + sizeof seed);
  std::uint8_t* const data = values.data();
  for (std::size_t at = 0; at < bytes; at += sizeof seed) {
    const std::uint64_t word = mix(seed, at);
    std::memcpy(data + at, &word, sizeof word);
  }
  values.resize(bytes);
  return values;
}

void write(std::byte* to, const Data& data) { std::memcpy(to, data.data(), data.size()); }

Data read(const std::byte* from, std::size_t bytes) {
  const auto* const start = reinterpret_cast<const std::uint8_t*>(from);
  return {start, start + bytes};
}

}  // namespace tutti::test
