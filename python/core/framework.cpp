#include "framework.hpp"

namespace tutti::python {
namespace {

nb::object from_arrays_module(const char* name) { return nb::module_::import_("tutti._arrays").attr(name); }

cudaStream_t as_stream(nb::handle number) { return as<cudaStream_t>(nb::cast<std::uintptr_t>(number)); }

const ExchangeApi* exchange_of(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  return api->major == 1 && api->view != nullptr ? api : nullptr;
}

}  // namespace

cudaStream_t Framework::current_stream(int gpu) const {
  if (exchange == nullptr) return as_stream(find_stream(gpu));
  void* stream = nullptr;
  if (exchange->current_stream(nb::device::cuda::value, gpu, &stream) != 0) throw nb::python_error();
  return static_cast<cudaStream_t>(stream);
}

Framework& framework_of(nb::handle array, const char* name) {
  static std::unordered_map<PyObject*, Framework> known;
  const nb::handle type = array.type();
  if (const auto found = known.find(type.ptr()); found != known.end()) return found->second;
  if (!nb::hasattr(array, "__dlpack__"))
    raise(PyExc_TypeError, name, " is a ", nb::type_name(type).c_str(), ", not an array that supports DLPack");
  const nb::object told = from_arrays_module("framework_of")(array);
  Framework framework{.allocate = nb::getattr(told, "allocate").release(),
                      .find_stream = nb::getattr(told, "find_stream").release(),
                      .is_immutable = nb::cast<bool>(told.attr("is_immutable")),
                      .has_cupy_attributes = nb::cast<bool>(told.attr("has_cupy_attributes")),
                      .exchange = exchange_of(type)};
  // Another thread may have got here while Python ran, and be using its entry.
  return known.try_emplace(type.inc_ref().ptr(), std::move(framework)).first->second;
}

cudaStream_t stream_from(nb::handle stream) {
  static nb::handle stream_number;  // An initialiser that ran Python could deadlock with a thread that waits for it.
  if (!stream_number) stream_number = from_arrays_module("stream_number").release();
  return as_stream(stream_number(stream));
}

}  // namespace tutti::python
