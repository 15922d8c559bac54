#pragma once
#include <gtest/gtest.h>

#include <algorithm>
#include <initializer_list>

#include "peer.hpp"
#include "transport/bootstrap/address.hpp"

namespace tutti {

/// Empty if there is none.
inline std::string fault_of(Peer& peer) { return peer.fault().raised() ? peer.fault().error().what() : ""; }

inline void expect_mentions(const std::string& message, std::initializer_list<std::string> parts) {
  for (const std::string& part : parts) EXPECT_NE(message.find(part), std::string::npos) << part << " in: " << message;
}

/// Expects that `peer` gets an ncclRemoteError that mentions all `parts`.
inline void expect_remote_fault(Peer& peer, std::initializer_list<std::string> parts) {
  ASSERT_TRUE(eventually([&] { return peer.fault().raised(); }));
  EXPECT_EQ(peer.fault().error().code(), ncclRemoteError);
  expect_mentions(fault_of(peer), parts);
}

/// Expects that every rank fails to start, with a message that mentions all `parts`.
inline void expect_all_refuse(const std::vector<Peer::Plan>& plans, std::initializer_list<std::string> parts) {
  const ncclUniqueId id = open_rendezvous(plans.front().settings);
  const int size = static_cast<int>(plans.size());
  for (const auto& error : in_threads(size, [&](int rank) { const Peer peer(id, rank, size, plans[rank]); }))
    expect_mentions(error ? error->what() : "no error", parts);
}

inline bool loopback_has_ipv6() {
  return std::ranges::any_of(list_interfaces(),
                             [](const Interface& one) { return one.name == "lo" && one.address.is_ipv6 != 0; });
}

}  // namespace tutti
