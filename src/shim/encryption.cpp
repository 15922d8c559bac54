#include "shim/encryption.hpp"

#include <atomic>
#include <cstddef>

#include "base/log.hpp"
#include "shim/entry.hpp"

using namespace tutti;

namespace {

std::atomic<bool> encryption_is_wanted = false;

}  // namespace

void tutti::require_clear_text_allowed() {
  if (encryption_is_wanted)
    fail(ncclInvalidUsage,
         "ncclSetEncryption asked for encryption, which Tutti cannot give. To allow clear text, call it again with "
         "NCCL_ENCRYPTION_MODE_NONE");
}

ncclResult_t ncclSetEncryption(const ncclEncryptionConfig_t* config) {
  return guarded([&] {
    if (required(config, "config").size < offsetof(ncclEncryptionConfig_t, psk) || config->magic != NCCL_API_MAGIC)
      fail(ncclInvalidArgument, "config was not made with NCCL_ENCRYPTION_CONFIG_INITIALIZER");
    encryption_is_wanted = config->mode != NCCL_ENCRYPTION_MODE_NONE;
    if (config->mode == NCCL_ENCRYPTION_MODE_NONE) return;
    const char* const message =
        "ncclSetEncryption is not supported: Tutti cannot encrypt, and its traffic is clear text";
    log::alert_once(message);
    throw Error(ncclInvalidUsage, message);
  });
}
