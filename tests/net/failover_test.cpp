// RDMA ports that fail while both ends live. These run in the guest of softroce-run.
#include <cstdlib>
#include <thread>

#include "../watchdog/captured_stderr.hpp"
#include "base/clock.hpp"
#include "counters.hpp"
#include "pretend_gpu.hpp"
#include "stream.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

void run_command(const std::string& command) {
  EXPECT_EQ(std::system(command.c_str()), 0) << command;  // NOLINT(cert-env33-c)
}

/// Lasts until it is destroyed.
class PortFault {
 public:
  /// The adapter reports it.
  static PortFault down(int rail) {
    return {text("ip link set rail{} down", rail), text("ip link set rail{} up", rail)};
  }
  /// Neither end is told.
  static PortFault silent(int rail) {
    return {text("ip link set port{} nomaster", rail), text("ip link set port{} master switch", rail)};
  }
  /// It takes in all, and its acknowledgements are lost.
  static PortFault mute(int rail) {
    return {text("tc qdisc add dev rail{} root netem loss 100%", rail), text("tc qdisc del dev rail{} root", rail)};
  }
  PortFault(const PortFault&) = delete;
  PortFault& operator=(const PortFault&) = delete;
  ~PortFault() { run_command(mend_); }

 private:
  PortFault(const std::string& cause, std::string mend) : mend_(std::move(mend)) { run_command(cause); }
  std::string mend_;
};

class SoftRoceFailover : public testing::Test {
 protected:
  static constexpr std::size_t kLongest = 150'000;

  void start(const char* first, const char* second,
             const std::shared_ptr<Device>& device = std::make_shared<HostDevice>()) {
    std::vector<Peer::Plan> plans{{verbs_settings(first), 1 << 20, device}, {verbs_settings(second), 1 << 20, device}};
    for (Peer::Plan& plan : plans) plan.settings.gdr_level = PciDistance::System;
    peers_ = start_peers(plans);
    stream_.emplace(peers_, kLongest).run_once();
  }

  /// Streams until `interface` has carried a good part of it.
  bool comes_to_use(const std::string& interface) {
    const std::uint64_t before = bytes_sent_by(interface);
    const auto has_carried = [&] { return bytes_sent_by(interface) - before > 2 * kLongest; };
    const Clock::time_point deadline = Clock::now() + 40s;
    stream_->run([&] { return has_carried() || Clock::now() > deadline; });
    return has_carried();
  }

  void expect_warning(const std::string& phrase) {
    EXPECT_TRUE(eventually([&] { return printed_.count(phrase) > 0; })) << phrase;
  }

  test::CapturedStderr printed_;
  Peers peers_;
  std::optional<Stream> stream_;
};

TEST_F(SoftRoceFailover, TrafficLeavesAPortThatIsDownAtEitherEndAndReturnsWithIt) {
  start("rxe0,rxe1", "rxe2,rxe3");
  for (const int rail : {0, 2}) {
    {
      const PortFault fault = PortFault::down(rail);
      EXPECT_TRUE(comes_to_use("rail1"));
    }
    EXPECT_TRUE(comes_to_use("rail0"));
  }
  expect_warning("over rxe0:1 broke and has been restored over rxe1:1: ");
  expect_warning("over rxe0:1, rxe1:1 broke and has been restored over rxe1:1: the peer has lost a port");
}

TEST_F(SoftRoceFailover, ARankWithOnePortTakesASpareOfItsHosts) {
  start("rxe0,rxe1", "rxe0,rxe1");
  ASSERT_EQ(peers_[0]->network().describe(), "verbs (rxe0:1)");
  {
    const PortFault fault = PortFault::down(0);
    stream_->run_once();
    stream_->run_once();
    expect_warning("restored over rxe1:1");
    EXPECT_EQ(printed_.count("restored over lo"), 0);
  }
  EXPECT_TRUE(comes_to_use("rail0"));
}

TEST_F(SoftRoceFailover, ASilentPortIsLeftAfterTheRetriesAndTriedAgainOnTheSide) {
  start("rxe0,rxe1", "rxe2,rxe3");
  {
    const PortFault fault = PortFault::silent(3);
    EXPECT_TRUE(comes_to_use("rail0"));
    expect_warning("over rxe1:1 broke and has been restored over rxe0:1: transport retry counter exceeded");
  }
  EXPECT_TRUE(comes_to_use("rail1"));
}

TEST_F(SoftRoceFailover, AnOpWhoseAcknowledgementWasLostIsNotAppliedTwice) {
  start("rxe0", "rxe1");
  const RouteId route = peers_[0]->route_to(1);
  const PortFault fault = PortFault::mute(1);
  fill(peers_[0]->outbox(), 1000, 1);
  const auto ticket = peers_[0]->push({.route = route, .bytes = 1000, .signal = 8, .value = 1});
  ASSERT_TRUE(peers_[1]->await(1, 1));
  ASSERT_EQ(times_healed(*peers_[0]), 0) << "it has landed, and its sender does not know";
  EXPECT_TRUE(holds(peers_[1]->inbox(), 1000, 1));
  fill(peers_[1]->inbox(), 1000, 2);
  ASSERT_TRUE(peers_[0]->flush(ticket));
  peers_[0]->push({.route = route, .signal = 8, .value = 2});
  ASSERT_TRUE(peers_[1]->await(1, 2));
  EXPECT_TRUE(holds(peers_[1]->inbox(), 1000, 2));
}

TEST_F(SoftRoceFailover, TcpTakesOverFromTheLastPortEvenForGpuMemoryAndHandsBack) {
  const auto gpu = std::make_shared<PretendGpu>(false);
  start("rxe0", "rxe1", gpu);
  ASSERT_EQ(peers_[0]->network().payload_place(), Place::Device);
  for (const int rail : {0, 1}) {
    {
      const PortFault fault = PortFault::down(rail);
      const std::size_t before = gpu->bytes_copied;
      EXPECT_TRUE(comes_to_use("lo"));
      EXPECT_GT(gpu->bytes_copied - before, 2 * kLongest) << "the processor cannot touch a GPU's memory";
    }
    EXPECT_TRUE(comes_to_use("rail0"));
  }
  expect_warning("restored over lo");
}

/// TUTTI_TEST_FLAPS makes it longer.
TEST_F(SoftRoceFailover, EveryByteIsRightThroughPortsThatFlapAtRandom) {
  const char* const wanted = std::getenv("TUTTI_TEST_FLAPS");
  const int flaps = wanted != nullptr ? std::stoi(wanted) : 10;
  start("rxe0,rxe1", "rxe2,rxe3");
  std::atomic<bool> is_done = false;
  const std::jthread flapper([&] {
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    for (int flap = 0; flap < flaps; ++flap) {
      std::this_thread::sleep_for(random() % 1000 * 1ms);
      const PortFault fault = PortFault::down(static_cast<int>(random() % 4));
      std::this_thread::sleep_for(random() % 300 * 1ms);
    }
    is_done = true;
  });
  stream_->run([&] { return is_done.load(); });
  EXPECT_GT(times_healed(*peers_[0]), 0);
}

}  // namespace
}  // namespace tutti
