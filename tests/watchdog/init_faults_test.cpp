#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <set>

#include "faults.hpp"

namespace tutti::test {
namespace {

struct Place {
  int rank;
  int size;
};

/// Calls ncclCommInitRank from a thread for each place, and expects the same error on all.
void expect_init_to_fail(const ncclUniqueId& id, const std::vector<Place>& places, ncclResult_t code,
                         const std::vector<std::string>& phrases) {
  on_threads(static_cast<int>(places.size()), [&](int index) {
    ncclComm_t comm = nullptr;
    EXPECT_EQ(ncclCommInitRank(&comm, places[index].size, id, places[index].rank), code);
    EXPECT_TRUE(mentions(ncclGetLastError(nullptr), phrases));
  });
}

ncclUniqueId new_id() {
  ncclUniqueId id;
  NCCL_OK(ncclGetUniqueId(&id));
  return id;
}

TEST(InitFaults, ADuplicateRankIsNamedOnAll) {
  expect_init_to_fail(new_id(), {{0, 3}, {1, 3}, {1, 3}}, ncclInvalidUsage, {named(1), "exactly once"});
}

TEST(InitFaults, AnotherSizeIsNamedOnAll) {
  expect_init_to_fail(new_id(), {{0, 2}, {1, 3}}, ncclInvalidUsage, {named(1), "asked for 3"});
}

TEST(InitFaults, ARankThatNeverArrivesIsNamedOnAll) {
  const Environment limit(Variables{{"TUTTI_INIT_SECONDS", "1"}});
  expect_init_to_fail(new_id(), {{0, 3}, {2, 3}}, ncclRemoteError, {"rank 1 of 3 did not arrive"});
}

TEST(InitFaults, ARankWithABadSettingIsNamedOnTheOthers) {
  const Environment limit(Variables{{"TUTTI_INIT_SECONDS", "5"}});
  for (const Variables& bad : {Variables{{"NCCL_SOCKET_IFNAME", "nothing"}}, Variables{{"TUTTI_MAX_CTAS", "many"}}}) {
    const ncclUniqueId id = new_id();
    const std::string name = bad.begin()->first;
    {
      const Environment broken(bad);
      expect_init_to_fail(id, {{1, 2}}, ncclInvalidArgument, {name});
    }
    expect_init_to_fail(id, {{0, 2}}, ncclRemoteError, {named(1), name});
  }
}

TEST(InitFaults, AnotherBackendIsNamedOnAll) {
  SKIP_WITHOUT_GPU();
  const ncclUniqueId id = new_id();
  std::array<ncclComm_t, 2> comms{};
  NCCL_OK(ncclGroupStart());
  for (const int rank : {0, 1}) {
    const Environment backend(Variables{{"TUTTI_BACKEND", rank == 0 ? "cuda" : "host"}});
    NCCL_OK(ncclCommInitRank(&comms[rank], 2, id, rank));
  }
  EXPECT_TRUE(refused(ncclGroupEnd(), ncclInvalidUsage, "backend"));
}

TEST(InitFaults, AGarbledIdIsAnInvalidArgument) {
  ncclUniqueId id = new_id();
  id.internal[40] ^= 1;
  expect_init_to_fail(id, {{0, 2}}, ncclInvalidArgument, {"garbled"});
  expect_init_to_fail({}, {{0, 2}}, ncclInvalidArgument, {"not made by Tutti"});
}

TEST(InitFaults, APluginGetsOneWarningAProcessThatNamesTheTransport) {
  const Variables variables{{"NCCL_NET_PLUGIN", "aws-ofi"}, {"NCCL_IB_DISABLE", "1"}, {"TUTTI_BACKEND", "host"}};
  const std::string printed = printed_by_processes(Layout::even(2, 2), variables, [](Rank& rank) {
    ncclComm_t child = nullptr;
    NCCL_OK(ncclCommSplit(rank.comm, 0, 0, &child, nullptr));
    verify(rank, rank.adopt(child, {0, 1}), {{.count = 10}});
  });
  const std::string warning =
      "tutti: the network plugin \"aws-ofi\" is not used, so the network is TCP (lo): it cannot be loaded: "
      "\"libnccl-net-aws-ofi.so: cannot open shared object file: No such file or directory\"\n";
  EXPECT_EQ(printed, warning + warning);
}

std::set<int> listening_sockets() {
  std::set<int> found;
  for (int number = 0; number < 4096; ++number) {
    int listens = 0;
    socklen_t size = sizeof listens;
    if (getsockopt(number, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0 && listens != 0) found.insert(number);
  }
  return found;
}

/// Connects to the sockets on which this process has begun to listen since it was made, and stays connected.
class Strangers {
 public:
  Strangers() = default;
  Strangers(const Strangers&) = delete;
  Strangers& operator=(const Strangers&) = delete;
  ~Strangers() {
    for (const int socket : sockets_) close(socket);
  }

  /// Returns how many listeners there were.
  int visit() {
    int visited = 0;
    for (const int listener : listening_sockets()) {
      if (before_.contains(listener)) continue;
      for (const std::string_view words : {"", "abc", "GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n"})
        say(listener, words);
      ++visited;
    }
    return visited;
  }

  bool heard_anything() const {
    char byte = 0;
    return std::ranges::any_of(sockets_, [&](int socket) { return recv(socket, &byte, 1, MSG_DONTWAIT) > 0; });
  }

 private:
  void say(int listener, std::string_view words) {
    sockaddr_storage storage{};
    auto* const address = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    ASSERT_EQ(getsockname(listener, address, &size), 0);
    sockets_.push_back(socket(storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    ASSERT_EQ(connect(sockets_.back(), address, size), 0);
    send(sockets_.back(), words.data(), words.size(), MSG_NOSIGNAL);
  }

  const std::set<int> before_ = listening_sockets();
  std::vector<int> sockets_;
};

TEST(StrayConnections, HaveNoEffectAndGetNothing) {
  const Environment loopback(Variables{{"NCCL_SOCKET_IFNAME", "=lo"}});
  Strangers strangers;
  Job job(Layout::even(4, 2), [&](ncclComm_t* comm, ncclUniqueId id, int rank) {
    if (rank == 0) strangers.visit();
    return ncclCommInitRank(comm, 4, id, rank);
  });
  EXPECT_GE(strangers.visit(), 3 * job.size()) << "each rank has two control listeners and one for data";
  job.run([](Rank& rank) { verify(rank, tour(rank.size(), {5000})); });
  EXPECT_FALSE(strangers.heard_anything());
}

}  // namespace
}  // namespace tutti::test
