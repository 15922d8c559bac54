// Small files that people write and save by hand.
#pragma once
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace tutti {

/// The file's bytes. Empty, with errno set, if it cannot be read; an ncclInvalidArgument if it is longer than `limit`.
std::optional<std::string> read_file(const std::string& path, std::size_t limit);

/// Converts UTF-16 with a byte-order mark, which PowerShell's redirection and Notepad's "Unicode" write. Anything else
/// is left as it is. `path` is for the error if the C library has no converter.
std::string as_utf8(std::string_view contents, std::string_view path);

}  // namespace tutti
