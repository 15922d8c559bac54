#include "collectives.hpp"

#include <algorithm>

#include "interrupt.hpp"

namespace tutti::python {
namespace {

constexpr int kMostNewDimensions = 32;

bool reduces(Kind kind) { return kind == Kind::AllReduce || kind == Kind::Reduce || kind == Kind::ReduceScatter; }

bool divides_or_joins(Kind kind) {
  return kind == Kind::AllGather || kind == Kind::ReduceScatter || kind == Kind::AllToAll;
}

/// Ranks' blocks follow each other along the outermost dimension: the first in C order, and the last in Fortran's.
Shape result_shape(const Call& call, Shape shape, bool fortran, int ranks) {
  if (fortran) std::ranges::reverse(shape);
  if (call.kind == Kind::AllGather) {
    if (call.nd_up < 0 || call.nd_up > kMostNewDimensions)
      raise(PyExc_ValueError, "nd_up is ", call.nd_up, "; it must be from 0 to ", kMostNewDimensions);
    shape.insert(shape.begin(), std::max(call.nd_up, shape.empty() ? 1 : 0), 1);
    shape[0] *= ranks;
  } else if (call.kind == Kind::ReduceScatter || call.kind == Kind::AllToAll) {
    if (shape.empty()) raise(PyExc_ValueError, "x has no dimension to divide among the ranks");
    if (shape[0] % ranks != 0)
      raise(PyExc_ValueError, "the shape of x has ", shape[0], " as its ", fortran ? "last" : "first",
            " dimension, which cannot be divided among ", ranks, " ranks");
    if (call.kind == Kind::ReduceScatter && (shape[0] /= ranks) == 1) shape.erase(shape.begin());
  }
  if (fortran) std::ranges::reverse(shape);
  return shape;
}

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

void check_shape(const Call& call, const Array& x, const Array& out, int ranks) {
  if (x.order() != Order::Either && out.order() != Order::Either && x.order() != out.order())
    raise(PyExc_ValueError, "one of x and out is in C order, and the other in Fortran order");
  if (!divides_or_joins(call.kind) && out.shape() == x.shape()) return;
  const bool fortran = x.order() == Order::Fortran || out.order() == Order::Fortran;
  const Shape wanted = result_shape(call, x.shape(), fortran, ranks);
  if (out.shape() == wanted) return;
  // Whether a dimension is added, grown or dropped is out's to say.
  Call other = call;
  other.nd_up = call.nd_up == 0 ? 1 : 0;
  if (call.kind == Kind::AllGather || call.kind == Kind::ReduceScatter)
    for (const Shape& shape : {wanted, result_shape(other, x.shape(), fortran, ranks)})
      if (squeezed(out.shape()) == squeezed(shape)) return;
  raise(PyExc_ValueError, "out has shape ", show(out.shape()), ", but the result has shape ", show(wanted));
}

void check_overlap(Kind kind, const Array& x, const Array& out, int rank) {
  if (kind == Kind::Recv || x.data() >= out.data() + out.bytes() || out.data() >= x.data() + x.bytes()) return;
  const std::byte* const own_input = x.data() + (kind == Kind::ReduceScatter ? rank * out.bytes() : 0);
  const std::byte* const own_output = out.data() + (kind == Kind::AllGather ? rank * x.bytes() : 0);
  if (kind == Kind::AllToAll || kind == Kind::SendRecv) raise(PyExc_ValueError, "x and out overlap");
  if (own_input != own_output)
    raise(PyExc_ValueError, "x and out overlap, but the smaller is not this rank's block of the larger");
}

ncclResult_t enqueue(const Collectives& on, const Call& call, const Array& x, void* out, cudaStream_t stream) {
  // A copy needs no type.
  const std::optional<ncclDataType_t> known = x.type();
  const ncclDataType_t type = known.value_or(ncclUint8);
  const std::size_t count = known ? x.count() : x.bytes();
  switch (call.kind) {
    case Kind::AllReduce:
      return library.ncclAllReduce(x.data(), out, count, type, call.op, on.comm, stream);
    case Kind::Reduce:
      return library.ncclReduce(x.data(), out, count, type, call.op, call.peer, on.comm, stream);
    case Kind::ReduceScatter:
      return library.ncclReduceScatter(x.data(), out, count / on.size, type, call.op, on.comm, stream);
    case Kind::Broadcast:
      return library.ncclBroadcast(x.data(), out, count, type, call.peer, on.comm, stream);
    case Kind::AllGather:
      return library.ncclAllGather(x.data(), out, count, type, on.comm, stream);
    case Kind::AllToAll:
      return library.ncclAlltoAll(x.data(), out, count / on.size, type, on.comm, stream);
    case Kind::Send:
      return library.ncclSend(x.data(), count, type, call.peer, on.comm, stream);
    case Kind::Recv:
      return library.ncclRecv(out, count, type, call.peer, on.comm, stream);
    case Kind::SendRecv:
      library.ncclGroupStart();  // Its end reports the calls' errors.
      library.ncclSend(x.data(), count, type, call.peer, on.comm, stream);
      library.ncclRecv(out, count, type, call.source, on.comm, stream);
      return library.ncclGroupEnd();
  }
  return ncclInternalError;
}

void make(const Collectives& on, const Call& call, const Array& x, void* out, const Venue& venue) {
  ncclResult_t result = ncclSuccess;
  {
    const nb::gil_scoped_release released;
    begin_wait(&on.comm);
    result = enqueue(on, call, x, out, venue.stream.value_or(nullptr));
    if (result == ncclSuccess && x.is_immutable()) result = library.tuttiCommFlush(on.comm);
    end_wait();
  }
  if (result == ncclSuccess) return;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  nb::module_::import_("tutti._library").attr("check")(static_cast<int>(result));
}

}  // namespace

nb::object Collectives::run(const Call& call, nb::handle x, nb::handle out, std::optional<cudaStream_t> stream) const {
  Venue venue{gpu, stream};
  const Array input(x, call.kind != Kind::Recv ? "x" : x.is(out) ? "out" : "like", venue);
  if (reduces(call.kind) && !input.type())
    raise(PyExc_TypeError, "x has dtype ", input.dtype_name(), ", which cannot be reduced");
  if (call.kind == Kind::Send || (call.kind == Kind::Reduce && rank != call.peer)) {
    make(*this, call, input, nullptr, venue);
    return nb::none();
  }

  if (out.is_none()) {
    const Array::Result result =
        input.allocate_like(result_shape(call, input.shape(), input.order() == Order::Fortran, size), venue);
    make(*this, call, input, result.data, venue);
    return result.array;
  }

  std::optional<Array> apart;
  const Array& output = out.is(x) ? input : apart.emplace(out, "out", venue);
  if (output.is_read_only() || output.is_immutable()) raise(PyExc_ValueError, "out is read-only");
  if (output.dtype() != input.dtype())
    raise(PyExc_TypeError, "out has dtype ", output.dtype_name(), ", but x has ", input.dtype_name());
  check_shape(call, input, output, size);
  check_overlap(call.kind, input, output, rank);
  make(*this, call, input, output.data(), venue);
  return nb::borrow(out);
}

}  // namespace tutti::python
