// What a rank tells the bootstrap root, and what all ranks get back.
#pragma once
#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "transport/bootstrap/address.hpp"
#include "transport/bootstrap/control.hpp"
#include "transport/bootstrap/frame.hpp"

namespace tutti {

inline constexpr std::size_t kMaxInfoBytes = 65536;

/// How to connect to a rank. Each has a secret of its own, which others learn only through the rendezvous. So a program
/// that takes over the port of a rank that has left learns nothing of use from those who connect to it.
struct Contact {
  Address address;
  std::uint64_t local_name = 0;
  Secret secret;
};

struct Member {
  int rank = 0;
  Identity identity;
  Contact contact;
  Bytes info;
};

struct JoinRequest {
  std::string version = TUTTI_VERSION;  ///< If it differs, only the rank, size, host name and pid are read.
  int size = 0;
  Member member;
  Backend backend = Backend::Host;
  Clock::duration timeout{};  ///< TUTTI_INIT_SECONDS.
  std::optional<Error> failure;
};

struct PeerTable {
  std::uint64_t hash = 0;
  std::vector<Member> members;  ///< In rank order.
};

/// The calling thread's. Zero where the system does not say.
std::uint64_t network_namespace();
Identity local_identity(const Settings& settings);
/// "node7, pid 811".
std::string describe(const Identity& identity);
/// "rank 3 (node7, pid 811)".
std::string describe(const Member& member);
std::string describe(const Member& member, DisconnectReason reason);
/// "rank 3" or "ranks 1, 4-7". `ranks` is sorted. A long list is cut, and says how many more there are.
std::string describe_ranks(const std::vector<int>& ranks);
/// What other ranks are told when `member` fails with `error`.
Error blame(const Member& member, const Error& error);

Bytes encode(const Member& member);
Bytes encode(const JoinRequest& request);
Bytes encode(const PeerTable& peers);
Member decode_member(std::string_view bytes);
JoinRequest decode_join_request(std::string_view bytes);
PeerTable decode_peer_table(std::string_view bytes);

}  // namespace tutti
