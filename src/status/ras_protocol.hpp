// The commands of NCCL's RAS service, which `ncclras` and `tutti status` send. None of them changes the job.
#pragma once
#include <optional>
#include <string>
#include <string_view>

namespace tutti {

/// One client's side of it. It touches no socket.
class RasConversation {
 public:
  /// For all that a client sends.
  static constexpr std::size_t kMostBytes = 4096;

  struct StatusRequest {
    bool in_json;
    bool is_verbose;
  };

  /// Takes the next bytes, and returns the replies to the lines that they complete.
  std::string feed(std::string_view bytes);

  /// The last command of a conversation. The reply to it is the report.
  const std::optional<StatusRequest>& request() const { return request_; }
  /// The client has sent too much.
  bool is_refused() const { return bytes_ > kMostBytes; }

 private:
  std::string reply_to(std::string_view command);

  std::string line_;
  std::size_t bytes_ = 0;
  bool in_json_ = false;
  std::optional<StatusRequest> request_;
};

}  // namespace tutti
