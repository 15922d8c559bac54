#pragma once
#include <string_view>

namespace tutti {

/// Writes each line of `message` to standard output after "[RANK] ", whole, and with control characters escaped.
void print_as_rank(int rank, std::string_view message);

}  // namespace tutti
