// Answers peers' requests and look-ups. One that cannot be answered yet waits here for as long as its connection lasts.
#pragma once
#include <map>
#include <mutex>

#include "transport/bootstrap/control.hpp"
#include "transport/bootstrap/sessions.hpp"

namespace tutti {

/// reply_to and the on_ functions belong to the event loop's thread. Any thread may call the rest.
class RpcServer {
 public:
  explicit RpcServer(Sessions& sessions) : sessions_(sessions) {}

  void serve(Topic topic, Control::Handler handler);
  void publish(const std::string& key, Message reply);
  void withdraw(const std::string& key);

  /// Empty if the request's topic has no handler.
  std::optional<Message> reply_to(int from, std::string_view request);
  void on_request(ConnectionId connection, int from, std::string_view body);
  void on_look_up(ConnectionId connection, std::string key);
  void on_end(ConnectionId connection);
  /// A handler has been added.
  void on_timer();

 private:
  struct Request {
    int from;
    Bytes body;
  };
  struct Service {
    std::mutex running;
    Control::Handler handler;
  };

  static constexpr std::size_t kMaxTopics = 8;

  bool try_to_answer(ConnectionId connection, const Request& request);

  Sessions& sessions_;
  std::array<Service, kMaxTopics> services_;
  std::map<ConnectionId, Request> unanswered_;

  std::mutex mutex_;  // Guards what follows.
  std::map<std::string, Message> published_;
  std::map<ConnectionId, std::string> wanted_;
};

}  // namespace tutti
