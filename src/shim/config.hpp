// Reads NCCL's size-and-version structs, touching nothing past the size that the caller was compiled with.
#pragma once
#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "comm/config.hpp"

namespace tutti {

/// The caller's struct, with `defaults` for the fields that it is too old to have.
template <class Versioned>
Versioned read_versioned(const Versioned& theirs, Versioned defaults, const char* argument) {
  constexpr std::size_t kHeader = offsetof(Versioned, version) + sizeof defaults.version;
  if (theirs.size < kHeader || theirs.magic != defaults.magic)
    fail(ncclInvalidArgument, "{} was not set up with its NCCL_..._INITIALIZER", argument);
  std::memcpy(&defaults, &theirs, std::min(theirs.size, sizeof defaults));
  return defaults;
}

/// Fills in the caller's struct from ours, leaving its header alone.
template <class Versioned>
void write_versioned(Versioned& theirs, const Versioned& ours) {
  constexpr std::size_t kHeader = offsetof(Versioned, version) + sizeof ours.version;
  std::memcpy(reinterpret_cast<char*>(&theirs) + kHeader, reinterpret_cast<const char*>(&ours) + kHeader,
              std::min(theirs.size, sizeof ours) - kHeader);
}

/// A null `config` means all of `parent`'s.
Config read_config(const ncclConfig_t* config, const Config& parent = {});

}  // namespace tutti
