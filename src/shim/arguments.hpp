// Checks of the enumerations that entry points take. A C caller can pass any int as one.
#pragma once
#include <nccl.h>

#include <cstring>

#include "base/error.hpp"
#include "protocols/call.hpp"

namespace tutti {

/// It reads the bytes, since to load an enumeration that is out of its range is undefined.
template <class Enumeration>
int checked(const Enumeration& given, int count, const char* argument) {
  int value = 0;
  static_assert(sizeof given == sizeof value);
  std::memcpy(&value, &given, sizeof value);
  check_index(argument, value, count);
  return value;
}

inline Type checked_type(const ncclDataType_t& type) {
  return static_cast<Type>(checked(type, ncclNumTypes, "datatype"));
}

}  // namespace tutti
