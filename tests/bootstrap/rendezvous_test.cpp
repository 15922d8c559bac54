#include <latch>

#include "ranks.hpp"
#include "transport/bootstrap/bootstrap_root.hpp"
#include "transport/bootstrap/connection.hpp"
#include "transport/bootstrap/unique_id.hpp"

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

/// Runs one thread for each of `all_args`, and expects all of them to fail alike.
void expect_all_fail(std::vector<Control::JoinArgs> all_args, ncclResult_t code,
                     const std::vector<std::string>& phrases, const Settings& settings = loopback()) {
  const ncclUniqueId id = open_rendezvous(settings);
  on_threads(static_cast<int>(all_args.size()), [&](int index) {
    all_args[index].id = id;
    EXPECT_TRUE(fails([&] { Control(all_args[index], settings, kNoFault); }, code, phrases));
  });
}

bool is_served(const ncclUniqueId& id) {
  return !fails([&] { connect_to(decode_id(id).address, 5, kNoFault); }, ncclRemoteError, {"refused"});
}

/// An address of its own, so that a root left over from another test does not share its server.
Settings ipv6_loopback() {
  Settings settings = loopback();
  settings.socket_family = AddressFamily::Ipv6;
  return settings;
}

Settings with_comm_id() {
  Settings settings = loopback();
  settings.comm_id = describe(listen_on(choose_interface(settings).address).address);
  return settings;
}

TEST(Rendezvous, AnyChangedByteOfAnIdIsAnInvalidArgument) {
  const ncclUniqueId id = encode_id({.secret = Secret::random(), .creator = std::string(200, 'x')});
  EXPECT_EQ(decode_id(id).creator, std::string(64, 'x'));
  for (std::size_t index = 0; index < sizeof id; ++index) {
    Control::JoinArgs args{.id = id, .size = 2};
    args.id.internal[index] ^= 1;
    EXPECT_TRUE(fails([&] { Control(args, loopback(), kNoFault); }, ncclInvalidArgument, {"unique id"}));
  }
}

TEST(Rendezvous, ADuplicateRankIsNamedToAll) {
  expect_all_fail({{.rank = 0, .size = 3}, {.rank = 1, .size = 3}, {.rank = 1, .size = 3}}, ncclInvalidUsage,
                  {"rank 1 (", "exactly once"});
}

TEST(Rendezvous, AnotherSizeIsNamedToAll) {
  expect_all_fail({{.rank = 0, .size = 2}, {.rank = 1, .size = 3}}, ncclInvalidUsage,
                  {"rank 0 (", "rank 1 (", "asked for 3", "asked for 2"});
}

TEST(Rendezvous, AnotherBackendIsNamedToAll) {
  expect_all_fail({{.rank = 0, .size = 2}, {.rank = 1, .size = 2, .backend = Backend::Cuda}}, ncclInvalidUsage,
                  {"rank 1 (", "cuda", "host"});
}

TEST(Rendezvous, AnotherVersionIsNamedToAll) {
  std::vector<Message> sent;
  BootstrapRoot root([&](ConnectionId, const Message& message) { sent.push_back(message); }, Clock::now());
  root.on_join(1, {.size = 2, .timeout = 1h}, Clock::now());
  const JoinRequest newer{.version = "99.0", .size = 2, .member = {.rank = 1, .identity = {"node7", 811}}};
  root.on_join(2, decode_join_request(encode(newer)), Clock::now());
  ASSERT_EQ(sent.size(), 2);
  for (const Message& message : sent)
    EXPECT_TRUE(fails([&] { body_of_answer(message); }, ncclInvalidUsage, {"rank 1 (node7, pid 811)", "99.0"}));
}

TEST(Rendezvous, RanksThatNeverArriveAreNamedToAllThoseWaitingAtRelaysToo) {
  Settings settings = loopback();
  settings.init_seconds = 1.5;
  std::vector<Control::JoinArgs> all_args;
  for (int rank = 0; rank < 37; ++rank)
    if (rank != 5) all_args.push_back({.rank = rank, .size = 40});
  expect_all_fail(all_args, ncclRemoteError, {"ranks 5, 37-39 of 40", "TUTTI_INIT_SECONDS"}, settings);
}

TEST(Rendezvous, ARankThatFailedIsNamedToThoseWhoComeLater) {
  const ncclUniqueId id = open_rendezvous(loopback());
  const Error error(ncclUnhandledCudaError, "out of GPU memory");
  EXPECT_TRUE(fails([&] { Control({.id = id, .rank = 1, .size = 2, .error = &error}, loopback(), kNoFault); },
                    ncclUnhandledCudaError, {"out of GPU memory"}));
  EXPECT_TRUE(fails([&] { Control({.id = id, .size = 2}, loopback(), kNoFault); }, ncclRemoteError,
                    {"rank 1 (", "out of GPU memory"}));
}

TEST(Rendezvous, ARankWithoutAnInterfaceIsNamedToTheOthers) {
  const ncclUniqueId id = open_rendezvous(loopback());
  EXPECT_TRUE(fails([&] { Control({.id = id, .rank = 1, .size = 2}, {.socket_ifname = "nothing"}, kNoFault); },
                    ncclInvalidArgument, {"NCCL_SOCKET_IFNAME"}));
  EXPECT_TRUE(fails([&] { Control({.id = id, .size = 2}, loopback(), kNoFault); }, ncclRemoteError,
                    {"rank 1 (", "NCCL_SOCKET_IFNAME"}));
}

TEST(Rendezvous, ARankThatGivesUpWaitingIsNamedToTheOthers) {
  const ncclUniqueId id = open_rendezvous(loopback());
  Fault aborted;
  aborted.raise({ncclInvalidUsage, "aborted"});
  EXPECT_TRUE(
      fails([&] { Control({.id = id, .rank = 2, .size = 3}, loopback(), aborted); }, ncclInvalidUsage, {"abort"}));
  EXPECT_TRUE(
      fails([&] { Control({.id = id, .size = 3}, loopback(), kNoFault); }, ncclRemoteError, {"rank 2 (", "gave up"}));
}

TEST(Rendezvous, HoldsOnlyAFewRanksItselfHoweverManyCome) {
  constexpr int kSize = 20000;
  std::map<int, std::size_t> waiting_at;
  std::size_t answered = 0;
  const auto count = [&](ConnectionId, const Message& message) {
    ++(message.kind == MessageKind::Redirect ? waiting_at[decode_member(message.body).rank] : answered);
  };
  BootstrapRoot root(count, Clock::now());
  for (int rank = 0; rank < kSize; ++rank)
    root.on_join(rank + 1, {.size = kSize, .member = {.rank = rank}, .timeout = 1h}, Clock::now());
  EXPECT_TRUE(root.is_over());
  EXPECT_EQ(answered, BootstrapRoot::kFanOut + 1);
  for (const auto& [relay, ranks] : waiting_at) EXPECT_LE(ranks, BootstrapRoot::kFanOut);
}

TEST(Rendezvous, ClosesItsPortAfterUseAndWhenAbandoned) {
  Settings settings = ipv6_loopback();
  if (fails([&] { choose_interface(settings); }, ncclInvalidArgument, {})) GTEST_SKIP() << "no IPv6 on loopback";
  const ncclUniqueId used = open_rendezvous(settings);
  on_threads(2, [&](int rank) { Control({.id = used, .rank = rank, .size = 2}, settings, kNoFault); });
  EXPECT_TRUE(fails([&] { Control({.id = used, .size = 2}, settings, kNoFault); }, ncclRemoteError, {"used already"}));
  EXPECT_FALSE(is_served(used));

  const ncclUniqueId spare = open_rendezvous(settings);
  EXPECT_TRUE(is_served(spare));
  close_rendezvous(spare);
  EXPECT_TRUE(eventually([&] { return !is_served(spare); }));

  settings.init_seconds = 0.1;
  const ncclUniqueId abandoned = open_rendezvous(settings);
  EXPECT_TRUE(eventually([&] { return !is_served(abandoned); }));
}

TEST(Rendezvous, CommIdServesOneCommunicatorAfterAnotherEvenAfterAFailure) {
  const Settings settings = with_comm_id();
  std::latch told(3);
  on_threads(3, [&](int rank) {
    if (rank == 0) std::this_thread::sleep_for(50ms);
    for (int round = 0; round < 6; ++round) {
      const Control::JoinArgs args{.id = open_rendezvous(settings),
                                   .rank = rank,
                                   .size = 3,
                                   .backend = round == 2 && rank == 1 ? Backend::Cuda : Backend::Host,
                                   .info = text("{}", round)};
      if (round != 2) {
        EXPECT_EQ(Control(args, settings, kNoFault).info((rank + 1) % 3), args.info);
      } else {
        EXPECT_TRUE(fails([&] { Control(args, settings, kNoFault); }, ncclInvalidUsage, {"backend"}));
        told.arrive_and_wait();
      }
    }
  });
}

TEST(Rendezvous, StrangersAtItsPortHaveNoEffect) {
  const ncclUniqueId id = open_rendezvous(loopback());
  std::vector<Descriptor> strangers;
  for (const std::string_view words : {"", "tut", "abc", "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"}) {
    strangers.push_back(connect_to(decode_id(id).address, 5, kNoFault));
    send_some(strangers.back(), words.data(), words.size());
  }
  BootstrapHandle guessed = decode_id(id);
  guessed.secret.words[1] ^= 1;
  EXPECT_TRUE(fails([&] { Control({.id = encode_id(guessed), .rank = 1, .size = 2}, loopback(), kNoFault); },
                    ncclRemoteError, {"is not serving it"}));
  on_threads(
      2, [&](int rank) { EXPECT_EQ(Control({.id = id, .rank = rank, .size = 2}, loopback(), kNoFault).size(), 2); });
}

}  // namespace
}  // namespace tutti::test
