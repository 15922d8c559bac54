// tutti._core: what would be too slow in Python, or cannot be said in it. The rest of the package uses ctypes.
#include <dlfcn.h>

#include "collectives.hpp"
#include "interrupt.hpp"

namespace tutti::python {
namespace {

void bind_library(std::uintptr_t handle) {
#define TUTTI_BIND(name)                                                               \
  library.name = reinterpret_cast<decltype(&::name)>(dlsym(as<void*>(handle), #name)); \
  if (library.name == nullptr) raise(PyExc_ImportError, "libnccl.so.2 has no " #name);
  TUTTI_FUNCTIONS(TUTTI_BIND)
#undef TUTTI_BIND
}

nb::object run(const Collectives& on, int kind, nb::handle x, nb::handle out, nb::handle stream, int op, int peer,
               int source, int nd_up) {
  if (on.comm == nullptr) raise(PyExc_ValueError, "the Communicator is not open");
  return on.run({static_cast<Kind>(kind), static_cast<ncclRedOp_t>(op), peer, source, nd_up}, x, out,
                stream.is_none() ? std::nullopt : std::optional(stream_from(stream)));
}

nb::ndarray<nb::array_api, std::uint8_t> export_bytes(std::uintptr_t address, std::size_t size, int gpu,
                                                      nb::handle owner) {
  const int device = gpu < 0 ? nb::device::cpu::value : nb::device::cuda::value;
  return {as<void*>(address), {size}, owner, {}, nb::dtype<std::uint8_t>(), device, std::max(gpu, 0)};
}

}  // namespace

NB_MODULE(_core, module) {
  using namespace nb::literals;
  nb::set_leak_warnings(false);  // A communicator may stay open until the process ends.
  module.def("bind_library", bind_library);
  module.def("catch_interrupts", catch_interrupts);
  module.def("begin_wait", [](std::uintptr_t slot) { begin_wait(as<const ncclComm_t*>(slot)); });
  module.def("end_wait", end_wait);
  module.def("export_bytes", export_bytes);
  nb::class_<Collectives>(module, "Collectives")
      .def("__init__",
           [](Collectives* self, std::uintptr_t comm, int rank, int size, int gpu) {
             new (self) Collectives{as<ncclComm_t>(comm), rank, size, gpu};
           })
      .def("run", run, "kind"_a, "x"_a.none(), "out"_a.none(), "stream"_a.none(), "op"_a = 0, "peer"_a = 0,
           "source"_a = 0, "nd_up"_a = 0);
}

}  // namespace tutti::python
