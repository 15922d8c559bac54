// What watchdogs say to each other. A Query is answered with a Status, and so is the notice of a fault.
#pragma once
#include <variant>

#include "base/bytes.hpp"
#include "comm/watchdog/ledger.hpp"

namespace tutti {

struct Query {
  CallRange collectives;
  CallRange receives;  ///< The asker's, from the rank that it asks.
  bool with_runs = false;
};

/// The notice is the fault without the communicator's name, which each rank gives its own.
using WatchdogRequest = std::variant<Query, Error>;

enum class Standing : std::uint8_t {
  Running,
  Stopped,  ///< By an abort or a revoke.
  Left,
};

/// How long the rank's present wait has lasted, by its own settings.
struct Lateness {
  bool near_stall = false;
  bool near_timeout = false;
  bool stall_reported = false;
};

struct Status {
  Standing standing = Standing::Running;
  std::optional<Error> fault;
  Lateness lateness;
  std::optional<NumberedCall> last_call;
  Evidence collectives;
  Evidence sends;  ///< To the asker.
};

Bytes encode(const WatchdogRequest& request);
Bytes encode(const Status& status);
WatchdogRequest decode_request(std::string_view bytes);
Status decode_status(std::string_view bytes);

}  // namespace tutti
