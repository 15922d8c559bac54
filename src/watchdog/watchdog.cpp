#include "watchdog/watchdog.hpp"

#include <condition_variable>

#include "base/log.hpp"
#include "base/thread.hpp"
#include "watchdog/departure_monitor.hpp"
#include "watchdog/host_call_table.hpp"
#include "watchdog/mismatch_detector.hpp"
#include "watchdog/wait_meter.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

// Graph replays make no host call, so the log has to be polled.
constexpr auto kBusyPause = 20ms;
constexpr auto kActivePause = 50ms;  // Kernels need about 90 ms to lap the log.
constexpr auto kIdlePause = 200ms;
constexpr auto kActiveFor = 1s;
constexpr auto kUrgentPause = 2ms;
constexpr auto kLastPollPause = 200us;
constexpr auto kLongestLastPoll = 100ms;
constexpr auto kLongestSearchForCause = 1s;

/// Leaves out the time for which this process was stopped, so that a debugger does not use up any time limit.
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
        recorder_(subject_.log),
        peers_(control),
        mismatches_(control, recorder_, peers_),
        waits_(subject_.awaited, subject_.in_flight, control, recorder_, peers_),
        departures_(control, peers_),
        meter_(static_cast<std::uint32_t>(control.hash() + control.rank())),
        stall_(settings, control, recorder_, waits_, peers_),
        host_calls_(settings, control, peers_, fault) {
    if (control.size() == 1) return;
    // Every collective is checked with this peer, so its connection is opened with the communicator's others.
    peers_.queue_query((control.rank() + control.size() - 1) % control.size());
    peers_.send_queries(clock_.tick(), [](int) { return Query{}; });
    thread_ = start_thread("tutti-watchdog", [this] { run(); });
    control.serve(Topic::Watchdog, [this](int from, const Bytes& request) { return answer(from, request); });
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    if (!thread_.joinable()) return;
    change([this] { thread_must_end_ = true; });
    thread_.join();
    const Status final_status{state_after_leaving(), detected_};
    control_.serve(Topic::Watchdog, [last = encode(final_status)](int, const Bytes&) { return last; });
  }

  void expect_stop() {
    change([this] {
      if (!fault_.raised() && !detected_) rank_state_ = RankState::Stopped;
    });
  }

  void leave() {
    const Lock lock(mutex_);
    comm_has_ended_ = true;
    host_calls_.stop({ncclInvalidUsage, "the communicator has been aborted or destroyed"});
  }

  void begin_unseen_waits() {
    change([this] { departures_.begin(); });
  }

  void end_unseen_waits() {
    Lock lock(mutex_);
    const std::optional<Farewell> farewell = departures_.end();
    lock.unlock();
    if (farewell && !fault_.raised()) departures_.send_farewell(*farewell);
  }

  Activity activity() {
    const Lock lock(mutex_);
    recorder_.read_log();
    Activity activity{.state = comm_has_ended_ ? state_after_leaving() : rank_state_,
                      .last_call = recorder_.last_call() ? describe(*recorder_.last_call()) : "",
                      .collectives = recorder_.collectives().range().end,
                      .calls = recorder_.counts(),
                      .wait_share = meter_.share()};
    if (rank_state_ == RankState::Running && fault_.raised()) {
      activity.error_code = fault_.error().code();
      activity.error = fault_.error().what();
    } else if (is_watching() && waits_.since()) {
      activity.awaited = waits_.awaited_ranks();
      activity.waiting_seconds = std::chrono::duration<double>(clock_.tick() - waits_.since().value()).count();
    }
    return activity;
  }

  bool has_host_calls() {
    const Lock lock(mutex_);
    return !host_calls_.waiting().empty();
  }

  void begin(HostCall call) {
    const Lock lock(mutex_);
    host_calls_.begin(std::move(call));
    if (!is_watching()) changed_.notify_one();  // Otherwise its next poll is soon enough.
  }

  void end(HostCallId id) {
    const Lock lock(mutex_);
    host_calls_.end(id);
  }

  void leave_rendezvous(HostCallId id) {
    const Lock lock(mutex_);
    host_calls_.find(id).leave_rendezvous();
  }

  void cancel_host_call(HostCallId id, const Error& error) {
    Lock lock(mutex_);
    broadcast_failure(lock, {id, error.code() == ncclRemoteError ? error : blame_self(error)});
  }

  Error explain(HostCallId id, const Error& error) {
    Lock lock(mutex_);
    const bool is_remote = error.code() == ncclRemoteError;
    if (is_remote) {
      host_calls_.find(id).look_for_deaths();
      const Clock::time_point deadline = Clock::now() + kLongestSearchForCause;
      await(lock, [&] { return host_calls_.failure_of(id) || comm_has_ended_ || Clock::now() > deadline; });
    }
    const std::optional<Error> cause = host_calls_.failure_of(id);
    broadcast_failure(lock, {id, blame_self(error)});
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

  void broadcast_failure(Lock& lock, const HostCallFailure& failure) {
    host_calls_.fail(failure);
    await(lock, [&] { return !host_calls_.is_broadcasting(failure.call); });
  }

  RankState state_after_leaving() const {
    return rank_state_ == RankState::Running ? RankState::Left : RankState::Aborted;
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
    Status status{comm_has_ended_ ? state_after_leaving() : rank_state_};
    if (const auto* query = std::get_if<Query>(&request)) {
      recorder_.read_log();
      status.wait_status = stall_.wait_status();
      status.last_call = recorder_.last_call();
      status.collectives = recorder_.collectives().summarize(query->collectives, query->with_runs);
      status.sends = recorder_.sends_to(from).summarize(query->receives, query->with_runs);
      for (const HostCallId& id : query->host_calls) status.host_calls.push_back(host_calls_.status_of(id));
    } else if (const auto* failure = std::get_if<HostCallFailure>(&request)) {
      if (!thread_must_end_) {
        host_calls_.fail(*failure, from);
        status.host_calls.push_back(host_calls_.status_of(failure->call));
        changed_.notify_one();
      }
    } else if (const auto* farewell = std::get_if<Farewell>(&request)) {
      departures_.on_farewell(*farewell);
    } else if (is_watching() && !thread_must_end_) {
      detected_ = std::get<Error>(request);
      error_sender_ = from;
      changed_.notify_one();
    }
    status.fault = detected_;
    return encode(status);
  }

  bool is_watching() const { return rank_state_ == RankState::Running && !detected_ && !fault_.raised(); }

  bool is_leaving() {
    const Lock lock(mutex_);
    return thread_must_end_;
  }

  bool has_left() {
    const Lock lock(mutex_);
    return comm_has_ended_ || thread_must_end_;
  }

  void run() {
    Lock lock(mutex_);
    try {
      while (is_watching() && !thread_must_end_) poll_and_pause(lock);
      if (is_watching()) poll_last_time(lock);
    } catch (...) {
      detected_ = current_error();
    }
    if (rank_state_ == RankState::Stopped) {
      while (!fault_.raised() && !thread_must_end_) changed_.wait_for(lock, kUrgentPause);
      lock.unlock();
      if (fault_.raised()) subject_.stop_kernels();
    } else if (detected_ || fault_.raised()) {
      broadcast_and_stop(lock);
    }
    if (!lock.owns_lock()) lock.lock();
    serve_host_calls(lock);
  }

  void poll_and_pause(Lock& lock) {
    const Clock::time_point now = clock_.tick();
    Clock::duration pause = poll(now);
    const std::optional<Clock::duration> after_sample = meter_.on_poll(now, waits_.is_fresh());
    if (after_sample && pause > WaitMeter::kExposure) {
      if (changed_.wait_for(lock, WaitMeter::kExposure) == std::cv_status::no_timeout) return;
      meter_.add(now, waits_.has_new_report());
      pause = std::min(pause, *after_sample);
      if (!is_watching() || thread_must_end_) return;
    }
    changed_.wait_for(lock, pause);
  }

  /// All that is left to do after a fault or a revoke.
  void serve_host_calls(Lock& lock) {
    while (!thread_must_end_) {
      if (host_calls_.is_idle()) {
        changed_.wait(lock);
        continue;
      }
      const Clock::time_point now = clock_.tick();
      try {
        for (const auto& [rank, status] : peers_.collect_answers(now)) host_calls_.on_status(rank, status, now);
        poll_host_calls(now);
        peers_.send_queries(now, [this](int) { return Query{.host_calls = host_calls_.waiting()}; });
      } catch (...) {
        host_calls_.stop(current_error());
      }
      changed_.wait_for(lock, host_calls_.is_broadcasting() ? kUrgentPause : kBusyPause);
    }
  }

  void poll_host_calls(Clock::time_point now) {
    for (const std::string& warning : host_calls_.poll(now)) log::alert(with_name(warning));
  }

  /// A short program may end before its calls were compared. Peers' background threads answer, so this is brief.
  void poll_last_time(Lock& lock) {
    recorder_.read_log();
    mismatches_.queue_last_queries();
    for (const Clock::time_point deadline = Clock::now() + kLongestLastPoll; Clock::now() < deadline;) {
      const Clock::time_point now = clock_.tick();
      poll(now);
      if (!peers_.expects_answer(now)) return;
      changed_.wait_for(lock, kLastPollPause);
    }
  }

  /// Returns how long to pause. Throws what it finds.
  Clock::duration poll(Clock::time_point now) {
    recorder_.read_log();
    for (const auto& [rank, status] : peers_.collect_answers(now)) {
      host_calls_.on_status(rank, status, now);
      if (status.fault) throw Error(*status.fault);
      mismatches_.on_status(rank, status, now);
      stall_.on_status(rank, status, now);
    }
    mismatches_.queue_queries(now);
    waits_.poll(now);
    if (subject_.report_stream_waits) subject_.report_stream_waits();  // They stay set meanwhile, for a Lookout.
    departures_.poll(now);
    if (const std::optional<std::string> warning = stall_.poll(now)) log::alert(with_name(*warning));
    poll_host_calls(now);
    peers_.send_queries(now, [this](int rank) {
      Query query = mismatches_.query_for(rank);
      query.host_calls = host_calls_.waiting();
      return query;
    });
    recorder_.prune(now);

    const std::uint64_t new_calls = recorder_.calls_read() - std::exchange(calls_seen_, recorder_.calls_read());
    if (new_calls > 0 || waits_.is_fresh() || !host_calls_.is_idle()) active_until_ = now + kActiveFor;
    if (host_calls_.is_broadcasting()) return kUrgentPause;
    if (new_calls > CallLog::kEntries / 16 || peers_.expects_answer(now)) return kBusyPause;
    if (now < active_until_) return kActivePause;
    return kIdlePause - Clock::now().time_since_epoch() % kIdlePause;  // Idle watchdogs share one wake-up of the CPU.
  }

  /// Peers are told before the fault shows here. Otherwise this rank could exit first, and they would blame it.
  void broadcast_and_stop(Lock& lock) {
    const Error own = detected_ ? *detected_ : fault_.error();
    if (!detected_) detected_ = blame_self(own);
    ErrorBroadcast broadcast(control_, *detected_, error_sender_);
    lock.unlock();

    const Error named(own.code(), with_name(own.what()));
    log::alert(named.what());
    const Clock::time_point deadline = Clock::now() + ErrorBroadcast::kLongestDelay;
    bool told_all = run_broadcast(broadcast, [deadline] { return Clock::now() > deadline; });
    fault_.raise(named);
    const Clock::time_point raised = Clock::now();
    for (Clock::time_point seen = Clock::time_point::max(); subject_.polls && !has_host_calls() && !has_left();) {
      seen = std::min(seen, subject_.polls->seen_by(raised));
      if (Clock::now() >= seen) break;
      told_all = told_all || broadcast.advance(Clock::now());
      std::this_thread::sleep_for(kUrgentPause);
    }
    subject_.stop_kernels();
    if (!told_all) run_broadcast(broadcast, [this] { return is_leaving(); });
  }

  /// Returns false if it gave up.
  static bool run_broadcast(ErrorBroadcast& broadcast, const std::function<bool()>& gives_up) {
    while (!broadcast.advance(Clock::now())) {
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
  FlightRecorder recorder_;
  PeerMonitor peers_;
  MismatchDetector mismatches_;
  WaitMonitor waits_;
  DepartureMonitor departures_;
  WaitMeter meter_;
  StallDetector stall_;
  HostCallTable host_calls_;
  RunningClock clock_;
  std::uint64_t calls_seen_ = 0;
  Clock::time_point active_until_;
  RankState rank_state_ = RankState::Running;
  std::optional<Error> detected_;  // What peers are told.
  std::optional<int> error_sender_;
  bool comm_has_ended_ = false;
  bool thread_must_end_ = false;
  std::thread thread_;
};

Watchdog::Watchdog(Subject subject, Control& control, const Settings& settings, Fault& fault)
    : state_(std::make_unique<State>(std::move(subject), control, settings, fault)) {}

Watchdog::~Watchdog() = default;

void Watchdog::expect_stop() { state_->expect_stop(); }
void Watchdog::leave() { state_->leave(); }
void Watchdog::begin_unseen_waits() { state_->begin_unseen_waits(); }
void Watchdog::end_unseen_waits() { state_->end_unseen_waits(); }
void Watchdog::cancel_host_call(HostCallId id, const Error& error) { state_->cancel_host_call(id, error); }
Activity Watchdog::activity() const { return state_->activity(); }
bool Watchdog::has_host_calls() const { return state_->has_host_calls(); }

Watchdog::HostCallScope::HostCallScope(Watchdog& watchdog, HostCall call) : state_(*watchdog.state_), id_(call.id) {
  state_.begin(std::move(call));
}

Watchdog::HostCallScope::~HostCallScope() { state_.end(id_); }

void Watchdog::HostCallScope::leave_rendezvous() const { state_.leave_rendezvous(id_); }
Error Watchdog::HostCallScope::explain(const Error& error) const { return state_.explain(id_, error); }

}  // namespace tutti
