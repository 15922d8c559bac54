// The few calls that this module makes. Python loads libnccl.so.2: a link by name could find NVIDIA's.
#pragma once
#include <nanobind/nanobind.h>
#include <tutti/primitives.h>

#include <sstream>

namespace tutti::python {

namespace nb = nanobind;

#define TUTTI_FUNCTIONS(X) \
  X(ncclAllGather)         \
  X(ncclAllReduce)         \
  X(ncclAlltoAll)          \
  X(ncclBroadcast)         \
  X(ncclCommAbort)         \
  X(ncclGroupEnd)          \
  X(ncclGroupStart)        \
  X(ncclRecv)              \
  X(ncclReduce)            \
  X(ncclReduceScatter)     \
  X(ncclSend)              \
  X(tuttiCommFlush)

struct Library {
#define TUTTI_DECLARE(name) decltype(&::name) name;
  TUTTI_FUNCTIONS(TUTTI_DECLARE)
#undef TUTTI_DECLARE
};

inline Library library;

/// Python passes pointers as numbers.
template <class Pointer>
Pointer as(std::uintptr_t address) {
  return reinterpret_cast<Pointer>(address);  // NOLINT(*-int-to-ptr)
}

template <class... Parts>
[[noreturn]] void raise(PyObject* type, const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  PyErr_SetString(type, message.str().c_str());
  throw nb::python_error();
}

}  // namespace tutti::python
