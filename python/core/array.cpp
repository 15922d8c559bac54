#include "array.hpp"

#include <algorithm>
#include <array>

namespace tutti::python {
namespace {

using nb::dlpack::dltensor;

/// DLPack's DLManagedTensorVersioned.
struct VersionedTensor {
  static constexpr std::uint64_t kReadOnly = 1;
  std::uint32_t major, minor;
  void* context;
  void* deleter;
  std::uint64_t flags;
  dltensor tensor;
};

nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

nb::object tuple_of(std::size_t size, const auto& element) {
  nb::object tuple = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(size)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (std::size_t i = 0; i < size; ++i) PyTuple_SetItem(tuple.ptr(), i, nb::int_(element(i)).release().ptr());
  return tuple;
}

nb::object cupy_memory(nb::handle array) {
  static const nb::handle data = interned("data");
  return nb::getattr(array, data);
}

std::byte* cupy_address(nb::handle memory) {
  static const nb::handle ptr = interned("ptr");
  return as<std::byte*>(nb::cast<std::uintptr_t>(nb::getattr(memory, ptr)));
}

int cupy_dtype_number(nb::handle array) {
  static const nb::handle dtype = interned("dtype"), num = interned("num");
  return nb::cast<int>(nb::getattr(nb::getattr(array, dtype), num));
}

void check_device(int type, int index, const char* name, int gpu) {
  const bool is_managed = type == nb::device::cuda_managed::value, on_gpu = type == nb::device::cuda::value;
  const bool on_host = type == nb::device::cpu::value || type == nb::device::cuda_host::value;
  if (gpu < 0 ? on_host : is_managed || (on_gpu && index == gpu)) return;
  const auto place = [](int number) { return number < 0 ? "the host" : "GPU " + std::to_string(number); };
  raise(PyExc_ValueError, name, " is on ", on_host || on_gpu ? place(on_host ? -1 : index) : "another kind of device",
        ", but the communicator is on ", place(gpu),
        on_host ? ". For host arrays, make one with backend=\"host\"" : "");
}

bool is_dense(const dltensor& tensor, Order order) {
  std::int64_t stride = 1;
  for (int i = 0; i < tensor.ndim; ++i) {
    const int axis = order == Order::C ? tensor.ndim - 1 - i : i;
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
    stride *= tensor.shape[axis];
  }
  return true;
}

}  // namespace

std::string show(std::span<const std::int64_t> numbers) {
  std::string shown;
  for (const std::int64_t number : numbers) shown.append(shown.empty() ? "" : ", ").append(std::to_string(number));
  return '(' + shown + (numbers.size() == 1 ? ",)" : ")");
}

Array::Array(nb::handle object, const char* name, Venue& venue)
    : object_(object), framework_(framework_of(object, name)) {
  if (framework_.exchange != nullptr) read_exchanged(name, venue.gpu);  // Its device comes before its stream.
  if (venue.gpu >= 0 && !venue.stream) {
    venue.stream = framework_.current_stream(venue.gpu);
    venue.streams_owner = &framework_;
  }
  if (framework_.exchange != nullptr) return;
  // An export also makes the call's stream wait for the framework's, which is needless only if they are the same.
  if (framework_.has_cupy_attributes && venue.streams_owner == &framework_ && read_cupy_attributes(venue.gpu)) return;
  read_exported(name, venue);
  if (framework_.has_cupy_attributes) framework_.dtypes[cupy_dtype_number(object)] = dtype_;
}

Array::Result Array::allocate_like(const Shape& shape, Venue& venue) const {
  const bool fortran = order_ == Order::Fortran;
  const auto stride = [&](std::size_t axis) {
    std::int64_t product = 1;
    for (std::size_t inner = fortran ? 0 : axis + 1; inner < (fortran ? axis : shape.size()); ++inner)
      product *= std::max<std::int64_t>(shape[inner], 1);
    return product;
  };
  nb::object made = framework_.allocate(object_, tuple_of(shape.size(), [&](std::size_t axis) { return shape[axis]; }),
                                        tuple_of(shape.size(), stride), fortran, venue.gpu);
  if (!framework_.has_cupy_attributes) return {made, Array(made, "the result", venue).data()};
  return {made, cupy_address(cupy_memory(made))};
}

/// CuPy's __dlpack__ asks CUDA for the current device and the pointer's kind, which costs more than all the rest of a
/// call. Returns false for an array that is in any way unusual.
bool Array::read_cupy_attributes(int gpu) {
  static const nb::handle device_id = interned("device_id"), shape = interned("shape"),
                          c_contiguous = interned("_c_contiguous");
  const nb::object memory = cupy_memory(object_);
  const auto dtype = framework_.dtypes.find(cupy_dtype_number(object_));
  if (dtype == framework_.dtypes.end()) return false;
  dtype_ = dtype->second;
  if (nb::cast<int>(nb::getattr(memory, device_id)) != gpu || !nb::cast<bool>(nb::getattr(object_, c_contiguous)))
    return false;
  data_ = cupy_address(memory);
  for (const nb::handle extent : nb::cast<nb::tuple>(nb::getattr(object_, shape)))
    count_ *= shape_.emplace_back(nb::cast<std::int64_t>(extent));
  if (count_ > 0 && std::ranges::count(shape_, 1) + 1 < std::ssize(shape_)) order_ = Order::C;
  return true;
}

void Array::read_exchanged(const char* name, int gpu) {
  dltensor tensor;
  if (framework_.exchange->view(object_.ptr(), &tensor) != 0) throw nb::python_error();
  // PyTorch conjugates lazily. Its __dlpack__ refuses such a tensor, but this way gives the bytes as they lie.
  if (tensor.dtype.code == static_cast<int>(nb::dlpack::dtype_code::Complex) && nb::hasattr(object_, "is_conj") &&
      nb::cast<bool>(object_.attr("is_conj")()))
    raise(PyExc_ValueError, name, " is a conjugate view; call resolve_conj() on it");
  read(tensor, name, gpu);
}

void Array::read_exported(const char* name, const Venue& venue) {
  dltensor tensor;
  try {
    tensor = export_capsule(venue.gpu >= 0 ? venue.stream : std::nullopt);
  } catch (const nb::python_error&) {
    const nb::object device = object_.attr("__dlpack_device__")();  // A host array refuses a stream, less clearly.
    check_device(static_cast<int>(nb::int_(device[0])), static_cast<int>(nb::int_(device[1])), name, venue.gpu);
    throw;
  }
  read(tensor, name, venue.gpu);
}

/// The capsule is never consumed, so destroying it lets go of the array.
dltensor Array::export_capsule(std::optional<cudaStream_t> stream) {
  static const nb::handle method = interned("__dlpack__");
  static const nb::handle version = nb::make_tuple(1, 0).release();
  static const nb::handle keywords = nb::make_tuple(interned("stream"), interned("max_version")).release();
  // DLPack calls the default stream 1.
  const nb::object number =
      stream ? nb::object(nb::int_(std::max<std::uintptr_t>(reinterpret_cast<std::uintptr_t>(*stream), 1)))
             : nb::none();
  const std::array arguments{object_.ptr(), number.ptr(), version.ptr()};
  capsule_ = nb::steal(PyObject_VectorcallMethod(method.ptr(), arguments.data(), 1, keywords.ptr()));
  if (!capsule_.is_valid()) {
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
    PyErr_Clear();  // It may be older than DLPack 1.0.
    capsule_ = object_.attr(method)(nb::arg("stream") = number);
  }
  const bool is_versioned = PyCapsule_IsValid(capsule_.ptr(), "dltensor_versioned") != 0;
  void* const contents = PyCapsule_GetPointer(capsule_.ptr(), is_versioned ? "dltensor_versioned" : "dltensor");
  if (contents == nullptr) throw nb::python_error();
  if (!is_versioned) return *static_cast<dltensor*>(contents);
  is_read_only_ = (static_cast<VersionedTensor*>(contents)->flags & VersionedTensor::kReadOnly) != 0;
  return static_cast<VersionedTensor*>(contents)->tensor;
}

void Array::read(const dltensor& tensor, const char* name, int gpu) {
  check_device(tensor.device.device_type, tensor.device.device_id, name, gpu);
  data_ = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  shape_.assign(tensor.shape, tensor.shape + tensor.ndim);
  dtype_ = tensor.dtype;
  for (const std::int64_t extent : shape_) count_ *= extent;
  if (dtype_.lanes != 1 || dtype_.bits % 8 != 0)
    raise(PyExc_TypeError, name, " has a dtype whose elements are packed, or not whole bytes");
  if (count_ == 0) return;
  const bool is_c = tensor.strides == nullptr || is_dense(tensor, Order::C);
  const bool is_fortran = tensor.strides == nullptr ? tensor.ndim < 2 : is_dense(tensor, Order::Fortran);
  if (!is_c && !is_fortran)
    raise(PyExc_ValueError, name, " is contiguous in neither C nor Fortran order: its shape is ", show(shape_),
          " and its strides are ", show({tensor.strides, shape_.size()}), " elements");
  if (is_c != is_fortran) order_ = is_c ? Order::C : Order::Fortran;
}

std::string Array::dtype_name() const {
  static constexpr std::array kFamilies{"int", "uint", "float", "opaque", "bfloat", "complex", "bool"};
  if (dtype_.code < kFamilies.size()) return kFamilies[dtype_.code] + std::to_string(dtype_.bits);
  if (type()) return type() == ncclFloat8e4m3 ? "float8_e4m3fn" : "float8_e5m2";
  return "DLPack's type " + std::to_string(dtype_.code);
}

std::optional<ncclDataType_t> Array::type() const {
  constexpr int kInt = 0, kUnsigned = 1, kFloat = 2, kBfloat = 4, kE4m3fn = 10, kE5m2 = 12;
  // In the order of ncclDataType_t.
  static constexpr std::array<std::pair<int, int>, ncclNumTypes> kTypes{{{kInt, 8},
                                                                         {kUnsigned, 8},
                                                                         {kInt, 32},
                                                                         {kUnsigned, 32},
                                                                         {kInt, 64},
                                                                         {kUnsigned, 64},
                                                                         {kFloat, 16},
                                                                         {kFloat, 32},
                                                                         {kFloat, 64},
                                                                         {kBfloat, 16},
                                                                         {kE4m3fn, 8},
                                                                         {kE5m2, 8}}};
  for (int type = 0; type < ncclNumTypes; ++type)
    if (kTypes[type] == std::pair<int, int>(dtype_.code, dtype_.bits)) return static_cast<ncclDataType_t>(type);
  return {};
}

}  // namespace tutti::python
