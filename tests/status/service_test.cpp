// The RAS service, on a free loopback port, with ranks that have only a control plane.
#include <poll.h>

#include <nlohmann/json.hpp>

#include "../bootstrap/ranks.hpp"
#include "status/ras_server.hpp"
#include "status/status_board.hpp"

namespace tutti::test {
namespace {

class Service : public testing::Test {
 protected:
  Service() { settings_.ras_address = describe(address_); }

  void list(int rank, const std::string& name = "") {
    listings_.emplace_back(*ranks_[rank], settings_, [name] { return RankReport{.name = name}; });
  }

  /// All that the service sends before it closes the connection.
  std::string reply_to(const std::string& request) const {
    const Descriptor socket = connect_to(address_, 10, none_);
    send_some(socket, request.data(), request.size());
    std::string reply;
    for (std::array<char, 4096> bytes{}; wait_for(socket, POLLIN, 10, none_);) {
      const Moved moved = receive_some(socket, bytes.data(), bytes.size());
      reply.append(bytes.data(), moved.bytes);
      if (moved.ended) return reply;
    }
    return "it was not closed";
  }

  bool is_listening() const {
    return !fails([&] { connect_to(address_, 10, none_); }, ncclRemoteError, {"refused"});
  }

  Fault none_;
  Settings settings_ = loopback();
  Address address_ = listen_on(choose_interface(settings_).address).address;
  std::vector<std::unique_ptr<Control>> ranks_ = meet(2);
  std::list<StatusListing> listings_;
};

TEST_F(Service, AnswersNcclsCommandsInEitherCaseAndKeepsNamesText) {
  const std::string name = "tp\n\033[2J\"\xff";
  list(0, name);
  list(1, name);
  const std::string reply = reply_to("CLIENT PROTOCOL 2\ntimeout 5\r\nREBOOT\033\nMONITOR\nVerbose Status\n");
  EXPECT_TRUE(reply.starts_with("SERVER PROTOCOL 2\nOK\nERROR: Unknown command")) << reply;
  EXPECT_TRUE(
      mentions(reply, {"ERROR: Tutti has no monitoring", "communicator " + quote(name) + ": 2 ranks, healthy"}));
  EXPECT_EQ(reply.find('\033'), std::string::npos);

  const auto json = nlohmann::json::parse(reply_to("SET FORMAT json\nSTATUS\n").substr(3));
  EXPECT_EQ(json["communicators_count"], 1);
  EXPECT_EQ(json["communicators"][0]["name"], "tp\n\033[2J\"\uFFFD");
  EXPECT_EQ(json["communicators"][0]["ranks"][1]["pid"], getpid());
}

TEST_F(Service, RefusesALongRequestAndIsNotHeldUpByIdleClients) {
  list(0);
  std::vector<Descriptor> idle(100);
  for (Descriptor& socket : idle) socket = connect_to(address_, 10, none_);
  EXPECT_TRUE(mentions(reply_to(std::string(RasConversation::kMostBytes + 1, 'x')), {"ERROR", "4096 bytes"}));
  EXPECT_TRUE(mentions(reply_to("STATUS\n"), {"left the communicator: rank 1 ("}));
}

TEST_F(Service, ListensOnlyWhileARankIsListedAndItIsEnabled) {
  list(0);
  list(1);
  listings_.pop_front();
  EXPECT_TRUE(is_listening());
  listings_.clear();
  EXPECT_FALSE(is_listening());
  settings_.ras_enable = false;
  list(0);
  EXPECT_FALSE(is_listening());
}

TEST_F(Service, APortThatIsTakenOrAnAddressThatIsBadCostsOnlyTheService) {
  const Listener other_program = listen_on(address_);
  EXPECT_NO_THROW(list(0));
  listings_.clear();
  settings_.ras_address = "no port";
  EXPECT_NO_THROW(list(0));
}

TEST(RasAddress, IsOnLoopbackByDefault) { EXPECT_EQ(describe(ras_address({})), "127.0.0.1:28028"); }

}  // namespace
}  // namespace tutti::test
