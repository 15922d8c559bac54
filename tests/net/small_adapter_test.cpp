// Runs in the guest of softroce-run, whose adapters have far more room than Tutti asks for.
#include <cerrno>
#include <cstddef>

#include "expectations.hpp"
#include "transport/net/verbs/library.hpp"

namespace tutti {
namespace {

/// While it lives, every adapter reports tiny queues and refuses larger ones.
class SmallAdapters {
 public:
  SmallAdapters() {
    VerbsLibrary small = real();
    small.query_device = [](ibv_context* context, ibv_device_attr* limits) {
      const int error = real().query_device(context, limits);
      limits->max_qp_wr = kRequests;
      limits->max_srq_wr = kReceives;
      limits->max_cqe = kCompletions;
      return error;
    };
    small.create_qp = [](ibv_pd* domain, ibv_qp_init_attr* wanted) {
      return fits(wanted->cap.max_send_wr, kRequests) ? real().create_qp(domain, wanted) : nullptr;
    };
    small.create_srq = [](ibv_pd* domain, ibv_srq_init_attr* wanted) {
      return fits(wanted->attr.max_wr, kReceives) ? real().create_srq(domain, wanted) : nullptr;
    };
    small.create_cq = [](ibv_context* context, int entries, void* owner, ibv_comp_channel* channel, int vector) {
      return fits(entries, kCompletions) ? real().create_cq(context, entries, owner, channel, vector) : nullptr;
    };
    const_cast<VerbsLibrary&>(verbs()) = small;
  }
  SmallAdapters(const SmallAdapters&) = delete;
  SmallAdapters& operator=(const SmallAdapters&) = delete;
  ~SmallAdapters() { const_cast<VerbsLibrary&>(verbs()) = real(); }

 private:
  static constexpr int kRequests = 4, kReceives = 3, kCompletions = 8;

  static const VerbsLibrary& real() {
    static const VerbsLibrary library = verbs();
    return library;
  }

  static bool fits(std::int64_t wanted, int limit) {
    if (wanted > limit) errno = EINVAL;
    return wanted <= limit;
  }
};

TEST(SoftRoceWithSmallQueues, ABurstLongerThanEveryQueueArrives) {
  constexpr std::uint64_t kPuts = 100, kBytes = 1000;
  const SmallAdapters small;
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
  }
}

}  // namespace
}  // namespace tutti
