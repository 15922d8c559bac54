#include "transport/bootstrap/frame.hpp"

#include "ranks.hpp"
#include "transport/bootstrap/peer_table.hpp"
#include "transport/bootstrap/tree.hpp"

namespace tutti::test {
namespace {

TEST(Frames, SurviveArrivingAByteAtATime) {
  FrameParser parser;
  std::vector<Bytes> bodies;
  for (const char byte : encode_frame({.body = "one"}) + encode_frame({}) + encode_frame({.body = "three"})) {
    parser.feed({&byte, 1});
    while (const auto message = parser.message()) bodies.push_back(message->body);
  }
  EXPECT_EQ(bodies, (std::vector<Bytes>{"one", "", "three"}));
}

TEST(Frames, ALengthOverTheLimitIsRefusedFromItsHeader) {
  FrameParser parser;
  parser.feed(Writer().plain(MessageKind::Answer).plain(false).plain<std::uint32_t>(kMaxMessageBytes + 1).take());
  EXPECT_TRUE(fails([&] { parser.message(); }, ncclRemoteError, {"malformed"}));
}

TEST(Frames, APeerCannotSendACodeThatClientsDoNotKnow) {
  for (const ncclResult_t code : {ncclSuccess, ncclInProgress})
    EXPECT_TRUE(fails([&] { body_of_answer(refusal({code, "why"})); }, ncclRemoteError, {"why"}));
}

void visit(int rank, int size, std::vector<int>& order) {
  order.push_back(rank);
  const TreePlace place(rank, size);
  EXPECT_LE(place.children.size(), TreePlace::kFanOut);
  for (const int child : place.children) {
    EXPECT_EQ(TreePlace(child, size).parent, rank);
    visit(child, size, order);
  }
}

TEST(Tree, ListsEveryRankOnceAndInOrder) {
  for (const int size : {1, 2, 9, 10, 17, 73, 74, 1009}) {
    std::vector<int> order;
    visit(0, size, order);
    ASSERT_EQ(order.size(), size);
    for (int rank = 0; rank < size; ++rank) EXPECT_EQ(order[rank], rank);
  }
}

TEST(RankLists, AreShortHoweverManyRanksTheyHold) {
  EXPECT_EQ(describe_ranks({3}), "rank 3");
  EXPECT_EQ(describe_ranks({1, 4, 5, 6, 9}), "ranks 1, 4-6, 9");
  std::vector<int> odd;
  for (int rank = 1; rank < 2000; rank += 2) odd.push_back(rank);
  EXPECT_TRUE(describe_ranks(odd).ends_with("61 and 969 more")) << describe_ranks(odd);
}

}  // namespace
}  // namespace tutti::test
