// Calls as users know them, for messages and traces.
#pragma once
#include <array>
#include <string>
#include <string_view>

#include "protocols/call_log.hpp"

namespace tutti {

inline constexpr std::array kCollectiveKinds{Kind::AllReduce, Kind::ReduceScatter, Kind::Reduce, Kind::AllGather,
                                             Kind::Broadcast, Kind::AllToAll,      Kind::Gather, Kind::Scatter};

std::string_view name_of(Kind kind);
std::string_view name_of(Type type);
std::string_view name_of(Op op);

/// Such as "AllReduce(1024 x float32, sum)" or "Send(16 x int8, to rank 2)".
std::string describe(const Signature& call);

}  // namespace tutti
