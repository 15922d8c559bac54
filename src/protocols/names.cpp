#include "protocols/names.hpp"

#include <array>

#include "base/text.hpp"

namespace tutti {

std::string_view name_of(Kind kind) {
  static constexpr std::array kNames{"AllReduce", "ReduceScatter", "Reduce", "AllGather", "Broadcast", "AlltoAll",
                                     "Gather",    "Scatter",       "Send",   "Recv",      "OneSided"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string_view name_of(Type type) {
  static constexpr std::array kNames{"int8",    "uint8",   "int32",   "uint32",   "int64",      "uint64",
                                     "float16", "float32", "float64", "bfloat16", "float8e4m3", "float8e5m2"};
  return kNames.at(static_cast<std::size_t>(type));
}

std::string_view name_of(Op op) {
  static constexpr std::array kNames{"sum", "prod", "max", "min", "avg", "premulsum"};
  return kNames.at(static_cast<std::size_t>(op));
}

std::string describe(const Signature& call) {
  std::string details = text("{} x {}", call.bytes / size_of(call.type), name_of(call.type));
  if (reduces(call.kind)) details += text(", {}", name_of(call.op));
  if (has_root(call.kind)) details += text(", root {}", call.peer);
  if (is_transfer(call.kind)) details += text(", {} rank {}", call.kind == Kind::Send ? "to" : "from", call.peer);
  return text("{}({})", name_of(call.kind), details);
}

}  // namespace tutti
