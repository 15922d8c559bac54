#include "watchdog/watchdog.hpp"

#include <condition_variable>

#include "base/log.hpp"
#include "base/thread.hpp"
#include "watchdog/auditor.hpp"
#include "watchdog/roll_calls.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

// Graph replays make no host call, so the log has to be polled.
constexpr auto kBusyPause = 20ms;
constexpr auto kActivePause = 50ms;  // Kernels need about 90 ms to lap the log.
constexpr auto kIdlePause = 200ms;
constexpr auto kActiveFor = 1s;
constexpr auto kUrgentPause = 2ms;
constexpr auto kLastLookPause = 200us;
constexpr auto kLongestLastLook = 100ms;
constexpr auto kLongestSearchForCause = 1s;

/// Leaves out the time for which this process was stopped, so that a debugger does not use up anybody's patience.
class RunningClock {
 public:
  Clock::time_point tick() {
    const Clock::time_point real = Clock::now();
    now_ += std::min<Clock::duration>(real - std::exchange(last_, real), 2 * kIdlePause);
    return now_;
  }

 private:
  Clock::time_point last_ = Clock::now();
  Clock::time_point now_ = Clock::time_point(1h);  // Far from the zero that stands for "long ago".
};

}  // namespace

class Watchdog::State {
 public:
  State(Subject subject, Control& control, const Settings& settings, Fault& fault)
      : subject_(std::move(subject)),
        control_(control),
        fault_(fault),
        ledger_(subject_.log),
        peers_(control, settings.heartbeat_seconds),
        auditor_(control, ledger_, peers_),
        waits_(subject_.awaited, subject_.in_flight, control, ledger_, peers_),
        stall_(settings, control, ledger_, waits_, peers_),
        roll_calls_(settings, control, peers_, fault) {
    if (control.size() == 1) return;
    // Every collective is checked with this peer, so its line is opened with the communicator's others.
    peers_.want((control.rank() + control.size() - 1) % control.size());
    peers_.send_queries(clock_.tick(), [](int) { return Query{}; });
    thread_ = start_thread("tutti-watchdog", [this] { run(); });
    control.serve(Topic::Watchdog, [this](int from, const Bytes& request) { return answer(from, request); });
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    if (!thread_.joinable()) return;
    change([this] { leaving_ = true; });
    thread_.join();
    const Status farewell{standing_after_leaving(), finding_};
    control_.serve(Topic::Watchdog, [last = encode(farewell)](int, const Bytes&) { return last; });
  }

  void expect_stop() {
    change([this] {
      if (!fault_.raised() && !finding_) standing_ = Standing::Stopped;
    });
  }

  void leave() {
    const Lock lock(mutex_);
    has_left_ = true;
    roll_calls_.stop({ncclInvalidUsage, "the communicator has been aborted or destroyed"});
  }

  bool has_host_calls() {
    const Lock lock(mutex_);
    return !roll_calls_.waiting().empty();
  }

  void begin(HostCall call) {
    const Lock lock(mutex_);
    roll_calls_.begin(std::move(call));
    if (!is_watching()) changed_.notify_one();  // Otherwise its next look is soon enough.
  }

  void end(HostCallId id) {
    const Lock lock(mutex_);
    roll_calls_.end(id);
  }

  void leave_rendezvous(HostCallId id) {
    const Lock lock(mutex_);
    roll_calls_.find(id).leave_rendezvous();
  }

  void call_off(HostCallId id, const Error& error) {
    Lock lock(mutex_);
    announce(lock, {id, error.code() == ncclRemoteError ? error : blame_self(error)});
  }

  Error explain(HostCallId id, const Error& error) {
    Lock lock(mutex_);
    const bool is_remote = error.code() == ncclRemoteError;
    if (is_remote) {
      roll_calls_.find(id).look_for_deaths();
      const Clock::time_point deadline = Clock::now() + kLongestSearchForCause;
      await(lock, [&] { return roll_calls_.failure_of(id) || has_left_ || Clock::now() > deadline; });
    }
    const std::optional<Error> cause = roll_calls_.failure_of(id);
    announce(lock, {id, blame_self(error)});
    return is_remote ? cause.value_or(error) : error;
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// For a thread of the program, which needs this one to act.
  void await(Lock& lock, const std::function<bool()>& is_done) {
    changed_.notify_one();
    while (!is_done()) {
      lock.unlock();
      std::this_thread::sleep_for(kUrgentPause);
      lock.lock();
    }
  }

  void announce(Lock& lock, const HostCallFailure& failure) {
    roll_calls_.fail(failure);
    await(lock, [&] { return !roll_calls_.is_announcing(failure.call); });
  }

  Standing standing_after_leaving() const {
    return standing_ == Standing::Running ? Standing::Left : Standing::Aborted;
  }

  Error blame_self(const Error& error) const {
    return {ncclRemoteError, text("{} failed: {}", control_.describe(control_.rank()), error.what())};
  }

  void change(const std::function<void()>& how) {
    const Lock lock(mutex_);
    how();
    changed_.notify_one();
  }

  Bytes answer(int from, const Bytes& bytes) {
    const WatchdogRequest request = decode_request(bytes);
    const Lock lock(mutex_);
    Status status{has_left_ ? standing_after_leaving() : standing_};
    if (const auto* query = std::get_if<Query>(&request)) {
      ledger_.catch_up();
      status.lateness = stall_.lateness();
      status.last_call = ledger_.last_call();
      status.collectives = ledger_.collectives().show(query->collectives, query->with_runs);
      status.sends = ledger_.sends_to(from).show(query->receives, query->with_runs);
      for (const HostCallId& id : query->host_calls) status.host_calls.push_back(roll_calls_.participation(id));
    } else if (const auto* failure = std::get_if<HostCallFailure>(&request)) {
      if (!leaving_) {
        roll_calls_.fail(*failure, from);
        status.host_calls.push_back(roll_calls_.participation(failure->call));
        changed_.notify_one();
      }
    } else if (is_watching() && !leaving_) {
      finding_ = std::get<Error>(request);
      teller_ = from;
      changed_.notify_one();
    }
    status.fault = finding_;
    return encode(status);
  }

  bool is_watching() const { return standing_ == Standing::Running && !finding_ && !fault_.raised(); }

  bool is_leaving() {
    const Lock lock(mutex_);
    return leaving_;
  }

  void run() {
    Lock lock(mutex_);
    try {
      while (is_watching() && !leaving_) changed_.wait_for(lock, look(clock_.tick()));
      if (is_watching()) take_last_look(lock);
    } catch (...) {
      finding_ = current_error();
    }
    if (standing_ == Standing::Stopped) {
      while (!fault_.raised() && !leaving_) changed_.wait_for(lock, kUrgentPause);
      lock.unlock();
      if (fault_.raised()) subject_.stop_kernels();
    } else if (finding_ || fault_.raised()) {
      conclude(lock);
    }
    if (!lock.owns_lock()) lock.lock();
    serve_host_calls(lock);
  }

  /// All that is left to do after a fault or a revoke.
  void serve_host_calls(Lock& lock) {
    while (!leaving_) {
      if (roll_calls_.is_idle()) {
        changed_.wait(lock);
        continue;
      }
      const Clock::time_point now = clock_.tick();
      try {
        for (const auto& [rank, status] : peers_.collect_answers(now)) roll_calls_.on_status(rank, status, now);
        call_rolls(now);
        peers_.send_queries(now, [this](int) { return Query{.host_calls = roll_calls_.waiting()}; });
      } catch (...) {
        roll_calls_.stop(current_error());
      }
      changed_.wait_for(lock, roll_calls_.is_announcing() ? kUrgentPause : kBusyPause);
    }
  }

  void call_rolls(Clock::time_point now) {
    for (const std::string& warning : roll_calls_.look(now)) log::alert(with_name(warning));
  }

  /// A short program may end before its calls were compared. Peers' background threads answer, so this is brief.
  void take_last_look(Lock& lock) {
    ledger_.catch_up();
    auditor_.plan_last_queries();
    for (const Clock::time_point deadline = Clock::now() + kLongestLastLook; Clock::now() < deadline;) {
      const Clock::time_point now = clock_.tick();
      look(now);
      if (!peers_.expects_answer(now)) return;
      changed_.wait_for(lock, kLastLookPause);
    }
  }

  /// Returns how long to pause. Throws what it finds.
  Clock::duration look(Clock::time_point now) {
    ledger_.catch_up();
    for (const auto& [rank, status] : peers_.collect_answers(now)) {
      roll_calls_.on_status(rank, status, now);
      if (status.fault) throw Error(*status.fault);
      auditor_.on_status(rank, status, now);
      stall_.on_status(rank, status, now);
    }
    auditor_.plan(now);
    waits_.look(now);
    if (const std::optional<std::string> warning = stall_.look(now)) log::alert(with_name(*warning));
    call_rolls(now);
    peers_.send_queries(now, [this](int rank) {
      Query query = auditor_.query_for(rank);
      query.host_calls = roll_calls_.waiting();
      return query;
    });
    ledger_.tidy(now);

    const std::uint64_t new_calls = ledger_.calls_read() - std::exchange(calls_seen_, ledger_.calls_read());
    if (new_calls > 0 || waits_.is_fresh() || !roll_calls_.is_idle()) active_until_ = now + kActiveFor;
    if (roll_calls_.is_announcing()) return kUrgentPause;
    if (new_calls > CallLog::kEntries / 16 || peers_.expects_answer(now)) return kBusyPause;
    if (now < active_until_) return kActivePause;
    return kIdlePause - Clock::now().time_since_epoch() % kIdlePause;  // Idle watchdogs share one wake-up of the CPU.
  }

  /// Peers are told before the fault shows here. Otherwise this rank could exit first, and they would blame it.
  void conclude(Lock& lock) {
    const Error own = finding_ ? *finding_ : fault_.error();
    if (!finding_) finding_ = blame_self(own);
    Herald herald(control_, *finding_, teller_);
    lock.unlock();

    const Error named(own.code(), with_name(own.what()));
    log::alert(named.what());
    const Clock::time_point deadline = Clock::now() + Herald::kLongestDelay;
    const bool told_all = spread(herald, [deadline] { return Clock::now() > deadline; });
    fault_.raise(named);
    subject_.stop_kernels();
    if (!told_all) spread(herald, [this] { return is_leaving(); });
  }

  /// Returns false if it gave up.
  static bool spread(Herald& herald, const std::function<bool()>& gives_up) {
    while (!herald.advance(Clock::now())) {
      if (gives_up()) return false;
      std::this_thread::sleep_for(kUrgentPause);
    }
    return true;
  }

  std::string with_name(std::string_view message) const {
    if (message.starts_with(subject_.name)) return std::string(message);
    return text("{}{} {}", subject_.name, message.starts_with("call #") ? "" : ":", message);
  }

  const Subject subject_;
  Control& control_;
  Fault& fault_;

  std::mutex mutex_;  // Guards all that follows.
  std::condition_variable changed_;
  Ledger ledger_;
  Conversations peers_;
  Auditor auditor_;
  Waits waits_;
  StallWatch stall_;
  RollCalls roll_calls_;
  RunningClock clock_;
  std::uint64_t calls_seen_ = 0;
  Clock::time_point active_until_;
  Standing standing_ = Standing::Running;
  std::optional<Error> finding_;  // What peers are told.
  std::optional<int> teller_;
  bool has_left_ = false;  // The program has.
  bool leaving_ = false;   // The thread must end.
  std::thread thread_;
};

Watchdog::Watchdog(Subject subject, Control& control, const Settings& settings, Fault& fault)
    : state_(std::make_unique<State>(std::move(subject), control, settings, fault)) {}

Watchdog::~Watchdog() = default;

void Watchdog::expect_stop() { state_->expect_stop(); }
void Watchdog::leave() { state_->leave(); }
void Watchdog::call_off(HostCallId id, const Error& error) { state_->call_off(id, error); }
bool Watchdog::has_host_calls() const { return state_->has_host_calls(); }

Watchdog::Attending::Attending(Watchdog& watchdog, HostCall call) : state_(*watchdog.state_), id_(call.id) {
  state_.begin(std::move(call));
}

Watchdog::Attending::~Attending() { state_.end(id_); }

void Watchdog::Attending::leave_rendezvous() const { state_.leave_rendezvous(id_); }
Error Watchdog::Attending::explain(const Error& error) const { return state_.explain(id_, error); }

}  // namespace tutti
