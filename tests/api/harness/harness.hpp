// All that a black-box test of the library includes. Start reading at job.hpp, then batch.hpp.
#pragma once
#include <gtest/gtest.h>
#include <nccl.h>

#include <string>

#include "batch.hpp"
#include "call.hpp"
#include "device.hpp"
#include "job.hpp"
#include "reference.hpp"
#include "support.hpp"

#define SKIP_WITHOUT_GPU() \
  if (!::tutti::test::on_gpu()) GTEST_SKIP() << "needs a GPU"

namespace tutti::test {

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;

inline ncclResult_t async_error(ncclComm_t comm) {
  ncclResult_t error = ncclInternalError;
  NCCL_OK(ncclCommGetAsyncError(comm, &error));
  return error;
}

/// Collective. Points the rank's free memory at a new symmetric window.
inline ncclWindow_t register_window(Rank& rank, std::size_t bytes, MemoryKind kind = MemoryKind::Library) {
  rank.memory = {rank.allocate(bytes, kind).data.get(), bytes};
  ncclWindow_t window = nullptr;
  NCCL_OK(ncclCommWindowRegister(rank.comm, rank.memory.data(), bytes, &window, NCCL_WIN_COLL_SYMMETRIC));
  return window;
}

/// Whether a call that has just returned `result` failed with `code`, and a message that has `word` in it.
inline testing::AssertionResult refused(ncclResult_t result, ncclResult_t code, const std::string& word = "") {
  const std::string message = ncclGetLastError(nullptr);
  if (result == code && message.find(word) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "wanted error " << code << " naming \"" << word << "\", but got " << result
                                     << ": " << message;
}

}  // namespace tutti::test
