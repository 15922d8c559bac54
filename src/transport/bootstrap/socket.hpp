// TCP and local sockets. All are non-blocking, close on exec, send without delay and never raise SIGPIPE.
#pragma once
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/fault.hpp"
#include "transport/bootstrap/address.hpp"

namespace tutti {

struct Listener {
  Descriptor socket;
  Address address;  ///< With the port that the system chose.
};

/// A shared port may be listened on by other processes of the same user.
enum class PortUse { Exclusive, Shared };

/// Port zero lets the system choose.
Listener listen_on(const Address& address, PortUse use = PortUse::Exclusive);

/// Empty if nobody is waiting. Running out of descriptors is an Error.
Descriptor accept_from(const Descriptor& listener);

/// A connection on its way. When `socket` is writable, pending_error() tells how it went.
struct PendingConnect {
  Descriptor socket;
  int error = 0;  ///< The errno, if it failed at once.
};
PendingConnect start_connect(const Address& address);

/// The address from which this host reaches `remote`. Sends nothing.
Address local_address_towards(const Address& remote);

/// Returns and clears the socket's errno. Zero means none.
int pending_error(const Descriptor& socket);

/// Gives up when `fault` is raised. A refusal, or `seconds` without an answer, is an ncclRemoteError.
Descriptor connect_to(const Address& address, double seconds, const Fault& fault);

/// Whether `socket` has any of the poll() `events`, or an error, right now.
bool is_ready(const Descriptor& socket, short events);

/// Waits for poll() `events` or an error on `socket`. Returns false after `seconds`, and throws a raised `fault`.
bool wait_for(const Descriptor& socket, short events, double seconds, const Fault& fault);

/// Makes an idle connection fail with ETIMEDOUT once the other host has been silent for `seconds`. The other kernel
/// answers for a process that is slow or stopped.
void keep_alive(const Descriptor& socket, double seconds);

/// A connection that can be replaced is given up on after this long without an answer. A new one then finds the
/// network's return sooner than TCP's growing pauses would.
inline constexpr double kSilentSeconds = 1;

/// For such a connection: a keepalive after so many idle seconds, which a half-open one answers with a reset.
void probe_when_idle(const Descriptor& socket, int seconds = 1);

/// Whether something awaits the other host's answer, and it has given none for kSilentSeconds. After
/// probe_when_idle(socket, 1) that holds of an idle connection too, as a keepalive that is overdue goes at once.
bool is_unanswered(const Descriptor& socket);

/// For the errno with which a connection ended, or zero if the peer closed it.
std::string describe_socket_end(int error);

/// Keepalive rests while data is undelivered, so ask this now and then after sending. TCP_USER_TIMEOUT is no
/// substitute: it also ends the connection to a stopped process whose buffer is full.
enum class Delivery { Done, Pending, HostSilent };
Delivery check_delivery(const Descriptor& socket, double seconds);

/// Whether the system holds bytes that it has not been able to send yet.
bool has_unsent_bytes(const Descriptor& socket);

struct Moved {
  std::size_t bytes = 0;  ///< Zero without `ended` means try again later.
  bool ended = false;
  int error = 0;  ///< Why it ended: an errno, or zero if the peer closed it.
};
Moved send_some(const Descriptor& socket, const void* data, std::size_t size);
Moved receive_some(const Descriptor& socket, void* data, std::size_t size);

/// Unix sockets with abstract names, which leave no file behind and reach one network namespace.
Descriptor listen_locally(std::uint64_t name);
PendingConnect start_local_connect(std::uint64_t name);
/// `passed` travels with the first byte.
Moved send_with_descriptor(const Descriptor& socket, std::string_view data, const Descriptor& passed);
/// Sets `passed` if a descriptor came and the process had room for it.
Moved receive_with_descriptor(const Descriptor& socket, void* data, std::size_t size, Descriptor& passed);

}  // namespace tutti
