// A view of any framework's array, through DLPack.
#pragma once
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "framework.hpp"

namespace tutti::python {

using Shape = std::vector<std::int64_t>;

/// Either is for arrays that are both, such as those with one dimension.
enum class Order { Either, C, Fortran };

/// Where one call runs.
struct Venue {
  int gpu;                             ///< -1 for the host.
  std::optional<cudaStream_t> stream;  ///< If the caller gives none, the first array on a GPU brings its framework's.
  const Framework* streams_owner = nullptr;  ///< That framework.
};

class Array {
 public:
  /// It must be at `venue`. `name` is for errors.
  Array(nb::handle object, const char* name, Venue& venue);

  struct Result {
    nb::object array;
    std::byte* data;
  };
  /// A new array of the same kind, dtype and order.
  Result allocate_like(const Shape& shape, Venue& venue) const;

  std::byte* data() const { return data_; }
  const Shape& shape() const { return shape_; }
  Order order() const { return order_; }
  std::size_t count() const { return count_; }
  std::size_t bytes() const { return count_ * (dtype_.bits / 8); }
  bool is_read_only() const { return is_read_only_; }
  /// JAX's arrays may be written only while they are new, and JAX does not wait for our stream.
  bool is_immutable() const { return framework_.is_immutable; }

  nb::dlpack::dtype dtype() const { return dtype_; }
  std::string dtype_name() const;
  /// Nothing if NCCL has no such type.
  std::optional<ncclDataType_t> type() const;

 private:
  bool read_cupy_attributes(int gpu);
  void read_exchanged(const char* name, int gpu);
  void read_exported(const char* name, const Venue& venue);
  nb::dlpack::dltensor export_capsule(std::optional<cudaStream_t> stream);
  void read(const nb::dlpack::dltensor& tensor, const char* name, int gpu);

  nb::handle object_;
  Framework& framework_;
  nb::object capsule_;
  std::byte* data_ = nullptr;
  Shape shape_;
  Order order_ = Order::Either;
  std::size_t count_ = 1;
  nb::dlpack::dtype dtype_;
  bool is_read_only_ = false;
};

/// As Python shows a tuple.
std::string show(std::span<const std::int64_t> numbers);

}  // namespace tutti::python
