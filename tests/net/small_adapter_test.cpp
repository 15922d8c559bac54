// Runs in the guest of softroce-run, whose adapters have far more room and features than some real ones.
#include <cerrno>
#include <cstddef>

#include "../watchdog/captured_stderr.hpp"
#include "counters.hpp"
#include "cutter.hpp"
#include "fake_verbs.hpp"
#include "stream.hpp"

namespace tutti {
namespace {

constexpr int kRequests = 4, kReceives = 3, kCompletions = 8;

const VerbsLibrary& real() { return FakeVerbs::real(); }

bool fits(std::int64_t wanted, int limit) {
  if (wanted > limit) errno = EINVAL;
  return wanted <= limit;
}

/// Every adapter reports tiny queues and refuses larger ones.
void shrink_queues(VerbsLibrary& library) {
  library.query_device = [](ibv_context* context, ibv_device_attr* limits) {
    const int error = real().query_device(context, limits);
    limits->max_qp_wr = kRequests;
    limits->max_srq_wr = kReceives;
    limits->max_cqe = kCompletions;
    return error;
  };
  library.create_qp = [](ibv_pd* domain, ibv_qp_init_attr* wanted) {
    const std::uint32_t depth = std::max(wanted->cap.max_send_wr, wanted->cap.max_recv_wr);
    return fits(depth, kRequests) ? real().create_qp(domain, wanted) : nullptr;
  };
  library.create_srq = [](ibv_pd* domain, ibv_srq_init_attr* wanted) {
    return fits(wanted->attr.max_wr, kReceives) ? real().create_srq(domain, wanted) : nullptr;
  };
  library.create_cq = [](ibv_context* context, int entries, void* owner, ibv_comp_channel* channel, int vector) {
    return fits(entries, kCompletions) ? real().create_cq(context, entries, owner, channel, vector) : nullptr;
  };
}

/// As libibverbs answers for a provider that has none.
void refuse_shared_queues(VerbsLibrary& library) {
  library.create_srq = [](ibv_pd* /*domain*/, ibv_srq_init_attr* /*wanted*/) -> ibv_srq* {
    errno = EOPNOTSUPP;
    return nullptr;
  };
}

void make_basic(VerbsLibrary& library) {
  refuse_shared_queues(library);
  library.query_device = [](ibv_context* context, ibv_device_attr* limits) {
    const int error = real().query_device(context, limits);
    limits->max_srq = limits->max_srq_wr = 0;
    return error;
  };
  library.create_qp = [](ibv_pd* domain, ibv_qp_init_attr* wanted) {
    return fits(wanted->cap.max_inline_data, 0) ? real().create_qp(domain, wanted) : nullptr;
  };
}

void expect_a_burst_to_arrive() {
  constexpr std::uint64_t kPuts = 100, kBytes = 1000;
  for (const auto& [from, to] : {std::pair{"rxe0", "rxe1"}, std::pair{"rxe0,rxe1", "rxe2,rxe3"}}) {
    const Peers peers = start_peers({{verbs_settings(from)}, {verbs_settings(to)}});
    const RouteId route = peers[0]->route_to(1);
    fill(peers[0]->outbox(), kPuts * kBytes, 5);
    for (std::uint64_t put = 0; put < kPuts; ++put) {
      const std::uint64_t at = put * kBytes;
      peers[0]->push({.route = route, .source = at, .target = at, .bytes = kBytes, .signal = 0, .value = put + 1});
    }
    ASSERT_TRUE(peers[1]->await(0, kPuts)) << from << ": " << fault_of(*peers[0]) << fault_of(*peers[1]);
    EXPECT_TRUE(holds(peers[1]->inbox(), kPuts * kBytes, 5)) << from;
    EXPECT_EQ(times_healed(*peers[0]), 0) << from;
  }
}

TEST(SoftRoceWithSmallQueues, ABurstLongerThanEveryQueueArrives) {
  const FakeVerbs small(shrink_queues);
  expect_a_burst_to_arrive();
}

TEST(SoftRoceWithoutSharedQueues, ABurstLongerThanEveryQueueArrives) {
  const FakeVerbs small([](VerbsLibrary& library) {
    shrink_queues(library);
    refuse_shared_queues(library);
  });
  expect_a_burst_to_arrive();
}

TEST(SoftRoceWithoutSharedQueues, ALinkHealsAndStaysOnItsAdapter) {
  constexpr std::size_t kBytes = 200'000;
  const FakeVerbs basic(make_basic);
  const test::CapturedStderr printed;
  const Peers peers = start_peers({{verbs_settings("rxe0")}, {verbs_settings("rxe1")}});
  Stream stream(peers, 10'000);
  stream.run_once();
  for (const test::TcpEnd& end : test::tcp_ends()) end.cut(test::Cut::Reset);
  stream.run([&] { return times_healed(*peers[0]) > 0; });
  const std::uint64_t before = bytes_sent_by("rail0");
  EXPECT_TRUE(transfer(*peers[0], peers[0]->route_to(1), *peers[1], kBytes, 1'000'000));
  EXPECT_GT(bytes_sent_by("rail0") - before, kBytes);
}

TEST(SoftRoceWithoutSharedQueues, AnAdapterWhoseSignalsDoNotArriveIsNotUsed) {
  const FakeVerbs faulty([](VerbsLibrary& library) {
    make_basic(library);
    library.reg_mr = [](ibv_pd* domain, void* at, std::size_t /*bytes*/, int access) {
      return (real().reg_mr)(domain, at, 1, access);
    };
  });
  const Peer::Plan plan{verbs_settings("rxe0")};
  expect_all_refuse({plan, plan}, {"rxe0:1 cannot send to itself"});
}

}  // namespace
}  // namespace tutti
