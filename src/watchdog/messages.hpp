// What watchdogs say to each other. A Query is answered with a Status, and so is the notice of a failure.
#pragma once
#include <variant>

#include "base/bytes.hpp"
#include "watchdog/flight_recorder.hpp"
#include "watchdog/host_call.hpp"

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

/// The rank's kernels have stopped using the device API, after this many beginnings.
struct Farewell {
  std::uint64_t begun;
};

/// An Error is the fault without the communicator's name, which each rank gives its own.
using WatchdogRequest = std::variant<Query, Error, HostCallFailure, Farewell>;

enum class RankState : std::uint8_t {
  Running,
  Stopped,  ///< By an abort or a revoke.
  Aborted,  ///< Stopped, and then left.
  Left,
};

/// How long the rank's present wait has lasted, by its own settings.
struct WaitStatus {
  bool near_stall = false;
  bool near_timeout = false;
  bool stall_reported = false;
};

enum class HostCallState : std::uint8_t { NotCalled, Waiting, Done };

/// A rank's part in one host call.
struct HostCallStatus {
  HostCallId call;
  HostCallState state = HostCallState::NotCalled;
  WaitStatus wait_status;
  std::optional<Error> failure;
};

struct Status {
  RankState state = RankState::Running;
  std::optional<Error> fault;
  WaitStatus wait_status;
  std::optional<NumberedCall> last_call;
  HistorySummary collectives;
  HistorySummary sends;                    ///< To the asker.
  std::vector<HostCallStatus> host_calls;  ///< Those that the request named.
};

Bytes encode(const WatchdogRequest& request);
Bytes encode(const Status& status);
WatchdogRequest decode_request(std::string_view bytes);
Status decode_status(std::string_view bytes);

}  // namespace tutti
