// What watchdogs say to each other. A Query is answered with a Status, and so is the notice of a failure.
#pragma once
#include <variant>

#include "base/bytes.hpp"
#include "watchdog/host_call.hpp"
#include "watchdog/ledger.hpp"

namespace tutti {

struct Query {
  CallRange collectives;
  CallRange receives;  ///< The asker's, from the rank that it asks.
  bool with_runs = false;
  std::vector<HostCallId> host_calls;  ///< Those in which the asker waits.
};

struct HostCallFailure {
  HostCallId call;
  Error error;
};

/// An Error is the fault without the communicator's name, which each rank gives its own.
using WatchdogRequest = std::variant<Query, Error, HostCallFailure>;

enum class Standing : std::uint8_t {
  Running,
  Stopped,  ///< By an abort or a revoke.
  Aborted,  ///< Stopped, and then left.
  Left,
};

/// How long the rank's present wait has lasted, by its own settings.
struct Lateness {
  bool near_stall = false;
  bool near_timeout = false;
  bool stall_reported = false;
};

enum class Presence : std::uint8_t { Absent, Waiting, Done };

/// A rank's part in one host call.
struct Participation {
  HostCallId call;
  Presence presence = Presence::Absent;
  Lateness lateness;
  std::optional<Error> failure;
};

struct Status {
  Standing standing = Standing::Running;
  std::optional<Error> fault;
  Lateness lateness;
  std::optional<NumberedCall> last_call;
  Evidence collectives;
  Evidence sends;                         ///< To the asker.
  std::vector<Participation> host_calls;  ///< Those that the request named.
};

Bytes encode(const WatchdogRequest& request);
Bytes encode(const Status& status);
WatchdogRequest decode_request(std::string_view bytes);
Status decode_status(std::string_view bytes);

}  // namespace tutti
