#include "transport/bootstrap/sessions.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kShortestPause = 5ms;
constexpr Clock::duration kLongestPause = 200ms;
/// A port that takes connections and drops them for this long, and for a heartbeat, has passed to a program that lacks
/// the peer's secret. A peer that is slow while its connections are reset looks the same, so it is not said to have
/// exited.
constexpr Clock::duration kTurnedAwayFor = 10s;
/// A stopped peer leaves a connection unanswered too, but does not drop it at once.
constexpr auto kTurnedAwayWithin = 100ms;
/// An attempt that took longer has not failed: its connection was up, or this process was stopped.
constexpr auto kLongestAttempt = 3s;
/// One outage breaks all sessions with a peer.
constexpr auto kWarningCovers = 2s;
constexpr std::size_t kClosedRemembered = 1024;

}  // namespace

Sessions::Sessions(Client& client, double heartbeat_seconds)
    : client_(client), heartbeat_seconds_(heartbeat_seconds), loop_(*this, heartbeat_seconds) {}

ConnectionId Sessions::open(Ends ends, const ControlHello& hello) {
  const Lock lock(mutex_);
  const Token token = Secret::random().words;
  const ConnectionId id = loop_.connect(start_connect(ends.peer), false, hello);
  Session& session =
      sessions_[id] = {.dials = true, .ends = std::move(ends), .hello = hello, .token = token, .dialer = hello.from};
  dialed_[token] = id;
  attach(id, session, id,
         {MessageKind::Resume, Writer().plain(token).plain(session.epoch).plain(session.ends.own).take()});
  return id;
}

void Sessions::send(ConnectionId id, const Message& message) {
  const Lock lock(mutex_);
  const auto found = sessions_.find(id);
  if (found == sessions_.end()) return loop_.send(id, message);
  Session& session = found->second;
  Bytes body = Writer().plain(session.sent).plain(session.received).plain(message.kind).raw(message.body).take();
  check_message_size(body.size());
  ++session.sent;
  session.kept.push_back({MessageKind::Numbered, std::move(body)});
  if (!session.is_nudge) loop_.send(session.connection, session.kept.back());
}

void Sessions::close(ConnectionId id) {
  const Lock lock(mutex_);
  if (const auto found = sessions_.find(id); found != sessions_.end()) {
    if (!found->second.is_nudge) loop_.send(found->second.connection, {MessageKind::Goodbye});
    forget(id);
  } else {
    loop_.close(id);
    plain_from_.erase(id);
  }
}

bool Sessions::is_flushed(ConnectionId id) const {
  const Lock lock(mutex_);
  const auto found = sessions_.find(id);
  if (found == sessions_.end()) return loop_.backlog(id) == 0;
  return !found->second.is_broken() && loop_.backlog(found->second.connection) == 0;
}

std::optional<int> Sessions::outage(ConnectionId id, Clock::time_point since) const {
  const Lock lock(mutex_);
  const auto found = sessions_.find(id);
  if (found == sessions_.end() || !found->second.is_broken()) return std::nullopt;
  const Outage& outage = *found->second.outage;
  if (outage.failed_at < std::max(outage.began, since) + from_seconds(heartbeat_seconds_)) return std::nullopt;
  return outage.error;
}

bool Sessions::authenticate(ConnectionId connection, const ControlHello& hello) {
  const bool has_secret = client_.authenticate(hello);
  const Lock lock(mutex_);
  if (has_secret)
    plain_from_[connection] = hello.from;
  else if (dialed_.contains(hello.secret.words) || std::ranges::find(closed_, hello.secret.words) != closed_.end())
    nudges_from_[connection] = hello.secret.words;
  return has_secret || nudges_from_.contains(connection);
}

void Sessions::on_message(ConnectionId connection, Message message) {
  std::unique_lock lock(mutex_);
  if (const auto on = session_on_.find(connection); on != session_on_.end()) {
    const ConnectionId id = on->second;
    lock.unlock();
    const bool is_goodbye = message.kind == MessageKind::Goodbye;
    if (!is_goodbye && deliver(id, message)) return;
    close(id);
    client_.on_end(id, is_goodbye ? 0 : EPROTO);
  } else if (const auto nudge = nudges_from_.find(connection); nudge != nudges_from_.end()) {
    on_nudge(connection, nudge->second, message.body);
  } else if (message.kind == MessageKind::Resume) {
    on_resume(connection, message.body);
  } else if (message.kind < MessageKind::Resume) {
    const int from = plain_from_.contains(connection) ? plain_from_[connection] : -1;
    lock.unlock();
    client_.on_message(connection, from, std::move(message));
  }
}

bool Sessions::deliver(ConnectionId id, const Message& message) try {
  std::unique_lock lock(mutex_);
  const auto found = sessions_.find(id);
  if (found == sessions_.end()) return true;
  std::optional<Message> inner = unwrap(found->second, message);
  const int from = found->second.dialer;
  lock.unlock();
  if (inner) client_.on_message(id, from, std::move(*inner));
  return true;
} catch (...) {
  return false;
}

std::optional<Message> Sessions::unwrap(Session& session, const Message& message) {
  if (message.kind == MessageKind::Welcome) {
    on_welcome(session);
    return std::nullopt;
  }
  Reader::require(message.kind == MessageKind::Numbered && !session.is_nudge);
  Reader reader(message.body);
  const std::uint64_t number = reader.up_to(session.received);
  const std::uint64_t acknowledged = reader.up_to(session.sent);
  while (session.sent - session.kept.size() < acknowledged) session.kept.pop_front();
  if (number < session.received) return std::nullopt;
  ++session.received;
  return Message{reader.up_to(MessageKind::Routed), Bytes(reader.rest())};
}

void Sessions::on_resume(ConnectionId connection, std::string_view body) {
  Reader reader(body);
  const auto token = reader.plain<Token>();
  const auto epoch = reader.plain<std::uint64_t>();
  const auto address = reader.plain<Address>();
  const auto from = plain_from_.extract(connection);
  Reader::require(!from.empty());

  if (std::ranges::find(closed_, token) != closed_.end()) {
    loop_.send(connection, {MessageKind::Goodbye});
    return loop_.close(connection);
  }
  const auto [entry, is_new] = accepted_.try_emplace(token, connection);
  Session& session = sessions_[entry->second];
  if (is_new) {
    session.ends.peer = address;
    session.hello.secret = {token};
    session.token = token;
    session.dialer = from.mapped();
  }
  if (!is_new && epoch <= session.epoch) return loop_.close(connection);  // A later one has overtaken it.
  detach(session);
  session.epoch = epoch;
  if (session.outage) session.outage->is_over = true;
  attach(entry->second, session, connection, {MessageKind::Welcome});
  session.is_welcome = true;
}

void Sessions::on_nudge(ConnectionId connection, const Token& token, std::string_view body) {
  const auto found = dialed_.find(token);
  loop_.send(connection, {found != dialed_.end() ? MessageKind::Welcome : MessageKind::Goodbye});
  if (found == dialed_.end()) return;
  Session& session = sessions_.at(found->second);
  Reader reader(body);
  if (session.connection != 0 && reader.plain<std::uint64_t>() == session.epoch)
    on_break(session, reader.flag() ? ETIMEDOUT : ECONNABORTED);
}

void Sessions::on_welcome(Session& session) {
  session.is_welcome = true;
  if (session.is_nudge) return;
  const bool was_broken = session.is_broken();
  if (was_broken) session.outage->is_over = true;
  if (!std::exchange(session.was_welcome, true) || !was_broken) return;
  const Clock::time_point now = Clock::now();
  if (now - std::exchange(warned_at_[session.ends.name], now) >= kWarningCovers)
    log::alert(text("a control connection {} broke and has been restored: {}", session.ends.name,
                    describe_socket_end(session.outage->cause)));
}

void Sessions::on_end(ConnectionId connection, int error) {
  ConnectionId id = connection;
  {
    const Lock lock(mutex_);
    plain_from_.erase(connection);
    nudges_from_.erase(connection);
    if (const auto on = session_on_.find(connection); on != session_on_.end()) {
      id = on->second;
      if (on_break(sessions_.at(id), error)) return;
      error = sessions_.at(id).outage.value().error;
      forget(id);
    } else if (sessions_.contains(id)) {
      return;  // It has moved on from its first connection.
    }
  }
  client_.on_end(id, error);
}

bool Sessions::on_break(Session& session, int error) {
  const Clock::time_point now = Clock::now();
  const bool was_dropped = error == 0 || error == ECONNRESET || error == EPIPE;
  const bool was_turned_away = was_dropped && !session.is_welcome && now - session.attempt_at < kTurnedAwayWithin;
  detach(session);
  // A path that loses only large packets lets each new connection open, and then fall silent.
  const bool is_brief = now - session.attempt_at < kLongestAttempt;
  if (!session.outage || !is_brief || (session.outage->is_over && error != ETIMEDOUT))
    session.outage = {.began = now, .cause = error};
  Outage& outage = *session.outage;
  outage.is_over = false;
  if (is_brief) outage.failed_at = now;
  outage.error = was_dropped ? ECONNABORTED : error;
  outage.turned_away_since =
      was_turned_away ? outage.turned_away_since.value_or(now) : std::optional<Clock::time_point>();
  if (error == ECONNREFUSED || error == EPROTO) return false;
  if (was_turned_away && now - *outage.turned_away_since >= std::max(kTurnedAwayFor, from_seconds(heartbeat_seconds_)))
    return false;

  // The dialer has most likely noticed too, so it gets a head start.
  if (!session.dials) outage.pause = std::max(outage.pause, kShortestPause);
  session.attempt_at = now + outage.pause;
  outage.pause = std::clamp(2 * outage.pause, kShortestPause, kLongestPause);
  loop_.set_timer(session.attempt_at);
  return true;
}

void Sessions::on_timer() {
  {
    const Lock lock(mutex_);
    for (auto& [id, session] : sessions_) {
      if (session.connection != 0) continue;
      if (Clock::now() >= session.attempt_at)
        dial(id, session);
      else
        loop_.set_timer(session.attempt_at);
    }
  }
  client_.on_timer();
}

void Sessions::dial(ConnectionId id, Session& session) {
  ConnectionId connection = 0;
  try {
    connection = loop_.connect(start_connect(session.ends.peer), false, session.hello);
  } catch (const Error&) {
    connection = loop_.connect({.error = EMFILE}, false, session.hello);
  }
  session.is_nudge = !session.dials;
  Writer body;
  if (session.dials)
    body.plain(session.token).plain(++session.epoch).plain(session.ends.own);
  else
    body.plain(session.epoch).plain(session.outage->cause == ETIMEDOUT);
  attach(id, session, connection, {MessageKind::Resume, body.take()});
}

void Sessions::attach(ConnectionId id, Session& session, ConnectionId connection, const Message& first) {
  session.connection = connection;
  session.attempt_at = Clock::now();
  session_on_[connection] = id;
  loop_.watch_closely(connection);
  loop_.send(connection, first);
  if (session.is_nudge) return;
  for (const Message& message : session.kept) loop_.send(connection, message);
}

void Sessions::detach(Session& session) {
  session_on_.erase(session.connection);
  loop_.close(std::exchange(session.connection, 0));
  session.is_nudge = session.is_welcome = false;
}

void Sessions::forget(ConnectionId id) {
  Session& session = sessions_.at(id);
  detach(session);
  (session.dials ? dialed_ : accepted_).erase(session.token);
  closed_.push_back(session.token);
  if (closed_.size() > kClosedRemembered) closed_.pop_front();
  sessions_.erase(id);
}

}  // namespace tutti
