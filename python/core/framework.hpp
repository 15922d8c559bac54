// What is known about each type of array. tutti._arrays is asked once, and calls then go straight to what it gave.
#pragma once
#include <nanobind/ndarray.h>

#include <unordered_map>

#include "library.hpp"

namespace tutti::python {

/// DLPack's DLPackExchangeAPI, which spares the microseconds that PyTorch's __dlpack__ takes.
struct ExchangeApi {
  std::uint32_t major, minor;
  void* previous;
  void* unused[3];
  int (*view)(void* object, nb::dlpack::dltensor* tensor);
  int (*current_stream)(int device_type, std::int32_t device, void** stream);
};

/// The first four are those of tutti._arrays.Framework. The GIL guards it all.
struct Framework {
  nb::handle allocate;
  nb::handle find_stream;
  bool is_immutable = false;
  bool has_cupy_attributes = false;

  const ExchangeApi* exchange = nullptr;
  std::unordered_map<int, nb::dlpack::dtype> dtypes;  ///< What DLPack has called each of CuPy's, by its number.

  cudaStream_t current_stream(int gpu) const;
};

/// It lasts as long as the process. `name` is for the error, if `array` is not one.
Framework& framework_of(nb::handle array, const char* name);

/// Of what a caller has passed as `stream`.
cudaStream_t stream_from(nb::handle stream);

}  // namespace tutti::python
