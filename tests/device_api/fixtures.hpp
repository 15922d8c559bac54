// What the tests of the device API share. The CPU stands in for kernels, so they run on the host backend or on the
// simulated driver.
#pragma once
#include "client.hpp"
#include "harness/harness.hpp"

namespace tutti::test {

using Data = std::vector<std::uint8_t>;

inline const std::vector<std::string> kReleasesWithGin{"2.30.4", "2.30.7", "2.31.2", "2.32.3", "2.32.7"};
inline const std::vector<std::string> kReleasesBeforeGin{"2.28.9", "2.29.2", "2.29.7"};
inline const std::string kNewest = kReleasesWithGin.back();

std::vector<std::string> all_releases();
std::unique_ptr<Client> client_of(const std::string& release);

/// Skips a test if the release's headers are absent.
class OnNewest : public testing::Test {
 protected:
  void SetUp() override;
  virtual std::string release() const { return kNewest; }
};

class OnEachRelease : public OnNewest, public testing::WithParamInterface<std::string> {
 protected:
  std::string release() const override { return GetParam(); }
};

std::string name_of_release(const testing::TestParamInfo<std::string>& release);

/// A device communicator, which all ranks make together. A rank that fails leaves it to the communicator.
class DevComm {
 public:
  DevComm(Rank& rank, const std::string& release, const Wants& wants);
  ~DevComm();

  Client* operator->() const { return client_.get(); }

 private:
  Rank& rank_;
  std::unique_ptr<Client> client_;
};

/// Zeroed memory of ncclMemAlloc, which all ranks register together.
class Window {
 public:
  /// It starts `offset` bytes into its allocation.
  Window(Rank& rank, std::size_t bytes, std::size_t offset = 0, MemoryKind kind = MemoryKind::Library);
  ~Window();

  Address at(std::size_t offset) const { return {handle, offset}; }

  std::byte* const data;
  ncclWindow_t handle = nullptr;

 private:
  Rank& rank_;
};

/// Differs for each seed.
Data pattern(std::size_t bytes, std::uint64_t seed);
void write(std::byte* to, const Data& data);
Data read(const std::byte* from, std::size_t bytes);

inline int next(const Rank& rank) { return (rank.index + 1) % rank.size(); }
inline int previous(const Rank& rank) { return (rank.index + rank.size() - 1) % rank.size(); }

}  // namespace tutti::test
