// A transport that the library has never heard of. This program links its own transports() in the place of the
// library's, and changes nothing else.
#include <tutti/layout.h>
#include <tutti/primitives.h>

#include <array>
#include <atomic>
#include <cstdlib>

#include "expectations.hpp"
#include "transport/net/survey.hpp"
#include "transport/net/tcp/factory.hpp"
#include "transport/net/tcp/tcp_transport.hpp"
#include "transport/net/verbs/factory.hpp"

namespace tutti {
namespace {

std::atomic<int> connections = 0;

class Wrapped : public Transport {
 public:
  explicit Wrapped(const NetContext& context) : inner_(make_tcp_transport(context)) {}

  std::string describe() const override { return "wrapped " + inner_->describe(); }
  std::unique_ptr<Sender> connect(const Dial& dial, SendQueue& queue) override {
    ++connections;
    return inner_->connect(dial, queue);
  }
  std::unique_ptr<Receiver> accept(const DataHello& hello, Descriptor socket) override {
    return inner_->accept(hello, std::move(socket));
  }

 private:
  std::unique_ptr<Transport> inner_;
};

// A rank's NCCL_HOSTID says what hardware it has: "missing", "broken", or else the name of the switch that it is on.
TransportOffer offer(Device& /*device*/, const Settings& settings) {
  if (settings.host_id == "missing") return {.found = "an empty slot"};
  const auto open = [](const NetContext& context, std::span<const Bytes>) {
    if (context.settings.host_id == "broken") fail(ncclSystemError, "cannot open its wrapper");
    return std::make_unique<Wrapped>(context);
  };
  return {.open = open, .for_peers = settings.host_id == "broken" ? "" : settings.host_id};
}

std::string conflict(std::span<const Bytes> offers, const TransportFactory::DescribeRank& describe_rank) {
  return offers.front() == offers.back() ? "" : describe_rank(0) + " is on another switch";
}

TransportSurvey survey(const Settings& settings) {
  const bool usable = settings.host_id != "missing";
  return {.usable = usable, .adapters = {{"wrap0", "a slot", usable}}, .summary = "wrap0", .fix = "Fill the slot"};
}

constexpr double kCrossing = 5'000;  // Far from any other transport's.

constinit const TransportFactory kWrappedFactory{
    .name = "wrapped",
    .title = "Wrapped",
    .net_name = "Wrap",
    .hardware = "wrapper",
    .costs = {2, kCrossing, kCrossing, 2'000, 60'000, 3'000'000},
    .offer = offer,
    .conflict = conflict,
    .survey = survey,
};

}  // namespace

std::span<const TransportFactory* const> transports() {
  static constexpr std::array kFastestFirst{&kVerbsFactory, &kWrappedFactory, &kTcpFactory};
  return kFastestFirst;
}

namespace {

/// What a client of the C API learns of the network.
struct Seen {
  tuttiLayout_t layout{};
  tuttiTransport_t api_value = tuttiTransportMemory;
  ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
  int sum = 0;
};

void check(ncclResult_t result) {
  if (result != ncclSuccess) throw Error(result, ncclGetLastError(nullptr));
}

Seen run_rank(const ncclUniqueId& id, int rank) {
  Seen seen;
  ncclComm_t comm = nullptr;
  check(tuttiCommInitRank(&comm, 2, id, rank, tuttiBackendHost, -1));
  check(tuttiCommGetLayout(comm, &seen.layout));

  tuttiConnection_t connection = nullptr;
  check(tuttiConnectionCreate(comm, 1 - rank, &connection));
  check(tuttiConnectionTransport(connection, &seen.api_value));
  check(tuttiConnectionDestroy(connection));

  const int own = 10 + rank;
  check(ncclGroupStart());
  check(ncclAllReduce(&own, &seen.sum, 1, ncclInt32, ncclSum, comm, nullptr));
  check(ncclGroupSimulateEnd(&seen.estimate));
  check(ncclAllReduce(&own, &seen.sum, 1, ncclInt32, ncclSum, comm, nullptr));
  check(tuttiCommBarrier(comm));
  check(ncclCommDestroy(comm));
  return seen;
}

/// Two ranks that share no memory, with `net` in NCCL_NET.
Seen run_job(const char* net) {
  for (const char* name : {"NCCL_SHM_DISABLE", "NCCL_IB_DISABLE"}) setenv(name, "1", 1);
  setenv("NCCL_SOCKET_IFNAME", "=lo", 1);
  setenv("NCCL_NET", net, 1);
  ncclUniqueId id;
  check(ncclGetUniqueId(&id));
  connections = 0;
  std::array<Seen, 2> seen;
  for (const std::optional<Error>& error : in_threads(2, [&](int rank) { seen.at(rank) = run_rank(id, rank); }))
    if (error) throw Error(*error);
  return seen[0];
}

Peer::Plan with(const char* hardware, const char* net = "") {
  Peer::Plan plan;
  plan.settings.host_id = hardware;
  plan.settings.net = net;
  return plan;
}

/// Expects that both ranks use `name` and can talk, and returns what they printed.
std::string expect_both_use(std::string_view name, const Peer::Plan& first, const Peer::Plan& second) {
  testing::internal::CaptureStderr();
  const Peers peers = start_peers({first, second});
  std::string printed = testing::internal::GetCapturedStderr();
  for (const auto& peer : peers) EXPECT_EQ(peer->network().factory().name, name);
  EXPECT_TRUE(transfer(*peers[0], peers[0]->route_to(1), *peers[1], 1000, 1));
  return printed;
}

TEST(ThirdTransport, IsChosenCostedAndNamed) {
  const Seen seen = run_job("");
  EXPECT_EQ(seen.sum, 21);
  EXPECT_GT(connections, 0);
  EXPECT_GE(seen.estimate.estimatedTime, kCrossing);
  EXPECT_STREQ(seen.layout.network, "wrapped");
  EXPECT_EQ(seen.api_value, tuttiTransportOther);
}

TEST(ThirdTransport, GivesWayToTcpIfThatIsAskedFor) {
  const Seen seen = run_job("socket");
  EXPECT_EQ(seen.sum, 21);
  EXPECT_EQ(connections, 0);
  EXPECT_LT(seen.estimate.estimatedTime, kCrossing);
  EXPECT_STREQ(seen.layout.network, "tcp");
  EXPECT_EQ(seen.api_value, tuttiTransportTcp);
}

TEST(ThirdTransport, ItsNameIsNotTakenForAPlugins) {
  EXPECT_EQ(expect_both_use("wrapped", with("", "wrap"), with("")), "");
}

TEST(ThirdTransport, TheSurveyShowsItAndWhyItIsPassedOver) {
  const NetworkSurvey healthy = survey_network(with("").settings);
  EXPECT_EQ(healthy.transport, "wrapped");
  expect_mentions(healthy.reason, {"NCCL_IB_DISABLE", "; wrap0"});
  EXPECT_EQ(healthy.adapters.at(0).name, "wrap0");
  EXPECT_TRUE(healthy.problems.empty());

  const NetworkSurvey missing = survey_network(with("missing").settings);
  EXPECT_EQ(missing.transport, "tcp");
  EXPECT_EQ(missing.problems.at(0).what, "no wrapper is usable, so hosts will talk over TCP");
  EXPECT_EQ(missing.problems.at(0).fix, "Fill the slot");
  EXPECT_FALSE(missing.problems.at(0).is_error);

  const NetworkSurvey demanded = survey_network(with("missing", "Wrap").settings);
  EXPECT_EQ(demanded.transport, "");
  EXPECT_EQ(demanded.problems.at(0).what, "NCCL_NET is Wrap, but no wrapper is usable");
  EXPECT_TRUE(demanded.problems.at(0).is_error);
}

TEST(Selection, AllRanksFallBackTogetherAndOneSaysWhy) {
  for (const auto& [hardware, reason] : {std::pair{"missing", "has no usable wrapper"},
                                         {"broken", "cannot open its wrapper"},
                                         {"far", "is on another switch"}}) {
    const std::string printed = expect_both_use("tcp", with(""), with(hardware));
    expect_mentions(printed, {"the network is TCP, which is slower than Wrapped, because rank ", reason});
    EXPECT_EQ(std::ranges::count(printed, '\n'), 1);
  }
}

TEST(Selection, NothingIsSaidIfNoRankHasTheHardwareOrOneAsksForTheSlower) {
  EXPECT_EQ(expect_both_use("tcp", with("missing"), with("missing")), "");
  EXPECT_EQ(expect_both_use("tcp", with(""), with("", "Socket")), "");
}

TEST(Selection, ADemandThatCannotBeMetFailsAllRanks) {
  const Peer::Plan demanding = with("", "Wrap");
  expect_all_refuse({demanding, with("missing")}, {"NCCL_NET is Wrap on rank 0 (", "rank 1 (", "no usable wrapper"});
  expect_all_refuse({demanding, with("far")}, {"NCCL_NET is Wrap on rank 0 (", "is on another switch"});
  expect_all_refuse({demanding, with("broken")}, {"NCCL_NET is Wrap, but rank 1 (", "cannot open its wrapper"});
  expect_all_refuse({with(""), with("missing", "Wrap")}, {"no wrapper is usable. Found: an empty slot"});
}

TEST(Selection, DemandsThatDifferAreNamedWithTheirSources) {
  Peer::Plan socket = with("", "Socket");
  expect_all_refuse({socket, with("", "Wrap")}, {"NCCL_NET is Wrap on rank 1 (", "but Socket on rank 0 ("});
  socket.settings.net_from_config = true;
  expect_all_refuse({with("", "Wrap"), socket}, {"NCCL_NET is Wrap on rank 0 (", "but config.netName is Socket on"});
}

}  // namespace
}  // namespace tutti
