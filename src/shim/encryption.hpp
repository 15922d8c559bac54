// Tutti cannot encrypt. A client that asks for it, and then ignores the refusal, must still send nothing in clear text.
#pragma once

namespace tutti {

/// An ncclInvalidUsage if the process's last ncclSetEncryption asked for encryption.
void require_clear_text_allowed();

}  // namespace tutti
