// Rows move by std::memcpy and std::memmove, in this header and those that it includes.
#pragma once
#pragma GCC system_header
#include <tutti/portable.hpp>

namespace std {
inline constexpr auto checked_copy = sim::copy;
}

#define memcpy checked_copy
#define memmove checked_copy
#include_next <tutti/row.hpp>
#undef memcpy
#undef memmove
