// The socket on which a process answers NCCL's RAS protocol, and its thread.
#pragma once
#include <functional>
#include <list>
#include <thread>

#include "status/job_status.hpp"
#include "status/ras_protocol.hpp"
#include "transport/bootstrap/socket.hpp"

namespace tutti {

/// NCCL_RAS_ADDR, or the default on loopback.
Address ras_address(const Settings& settings);

/// As under NCCL, all of a user's processes share the port, and the system gives each connection to any of them.
class RasServer {
 public:
  RasServer(const Address& address, std::function<JobStatus()> collect);
  RasServer(const RasServer&) = delete;
  RasServer& operator=(const RasServer&) = delete;
  ~RasServer();

 private:
  struct Client {
    Descriptor socket;
    Clock::time_point deadline;
    RasConversation conversation;
    std::string unsent;
    bool is_finished = false;  // It is closed once all has been sent.
  };

  void run();
  /// Returns false once the server is to stop.
  bool wait();
  void accept();
  static void read(Client& client);
  void answer_requests();
  /// Returns false if it is to be closed.
  static bool write(Client& client);

  std::function<JobStatus()> collect_;
  Descriptor listener_;
  Descriptor stop_;
  std::list<Client> clients_;  // Oldest first.
  std::thread thread_;
};

}  // namespace tutti
