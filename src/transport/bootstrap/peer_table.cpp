#include "transport/bootstrap/peer_table.hpp"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text_file.hpp"

namespace tutti {
namespace {

/// Empty where there is no /proc.
std::string boot_id() {
  std::optional<std::string> id = read_file("/proc/sys/kernel/random/boot_id", 64);
  if (!id && (errno == EMFILE || errno == ENFILE)) fail_errno("cannot read this host's boot id");
  return std::move(id).value_or("");
}

}  // namespace

std::uint64_t network_namespace() {
  struct stat status {};
  return stat("/proc/thread-self/ns/net", &status) == 0 ? status.st_ino : 0;
}

Identity local_identity(const Settings& settings) {
  utsname system{};
  uname(&system);
  // Memory is shared by passing descriptors over abstract sockets, which do not cross network namespaces.
  Writer host;
  host.bytes(system.nodename).bytes(boot_id()).plain(network_namespace()).bytes(settings.host_id);
  return {system.nodename, getpid(), fingerprint(host.take())};
}

std::string describe(const Identity& identity) { return text("{}, pid {}", identity.host_name, identity.pid); }

std::string describe(const Member& member) { return text("rank {} ({})", member.rank, describe(member.identity)); }

std::string describe(const Member& member, DisconnectReason reason) {
  if (reason == DisconnectReason::Closed) return text("{} has exited or destroyed its communicator", describe(member));
  return text(
      "{} {} at {}: its host or the link is down, or a firewall is in the way", describe(member),
      reason == DisconnectReason::Silent ? "did not answer within TUTTI_HEARTBEAT_SECONDS" : "cannot be reached",
      describe(member.contact.address));
}

std::string describe_ranks(const std::vector<int>& ranks) {
  constexpr std::size_t kLongEnough = 120;
  std::string list = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    if (list.size() > kLongEnough) return text("{} and {} more", list, ranks.size() - first);
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    list += text("{}{}", first == 0 ? "" : ", ", ranks[first]);
    if (last > first) list += text("-{}", ranks[last]);
  }
  return list;
}

Error blame(const Member& member, const Error& error) {
  return {ncclRemoteError, text("{} failed: {}", describe(member), error.what())};
}

Bytes encode(const Member& member) {
  Writer writer;
  writer.plain(member.rank).words(member.identity.host_name).plain(member.identity.pid).plain(member.identity.host);
  return writer.plain(member.contact).bytes(member.info).take();
}

Member decode_member(std::string_view bytes) {
  Reader reader(bytes);
  return {reader.plain<int>(),
          {reader.words(), reader.plain<int>(), reader.plain<std::uint64_t>()},
          reader.plain<Contact>(),
          Bytes(reader.raw(reader.up_to<std::uint32_t>(kMaxInfoBytes)))};
}

Bytes encode(const JoinRequest& request) {
  const Member& member = request.member;
  Writer writer;
  // Every release begins with these five.
  writer.words(request.version).plain(request.size).plain(member.rank);
  writer.words(member.identity.host_name).plain(member.identity.pid);
  writer.bytes(encode(member)).plain(request.backend).plain(request.timeout.count());
  writer.plain(request.failure.has_value());
  if (request.failure) writer.error(*request.failure);
  return writer.take();
}

JoinRequest decode_join_request(std::string_view bytes) {
  Reader reader(bytes);
  JoinRequest request{
      reader.words(), reader.plain<int>(), {reader.plain<int>(), {reader.words(), reader.plain<int>()}}};
  if (request.version != TUTTI_VERSION) return request;
  request.member = decode_member(reader.bytes());
  request.backend = reader.up_to(Backend::Host);
  request.timeout = Clock::duration(reader.up_to(Clock::duration::max().count() / 2));
  if (reader.flag()) request.failure = reader.error();
  return request;
}

Bytes encode(const PeerTable& peers) {
  Writer writer;
  writer.plain(peers.hash);
  for (const Member& member : peers.members) writer.bytes(encode(member));
  return writer.take();
}

PeerTable decode_peer_table(std::string_view bytes) {
  Reader reader(bytes);
  PeerTable peers{reader.plain<std::uint64_t>()};
  while (!reader.rest().empty()) {
    peers.members.push_back(decode_member(reader.bytes()));
    Reader::require(peers.members.back().rank == std::ssize(peers.members) - 1);
  }
  return peers;
}

}  // namespace tutti
