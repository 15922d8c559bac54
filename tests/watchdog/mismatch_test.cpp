#include "captured_stderr.hpp"
#include "faults.hpp"

namespace tutti::test {
namespace {

constexpr std::size_t kLarge = 1 << 20;

/// `odd` is set on rank 1 alone. Both buffers hold kLarge floats.
using Calling = std::function<void(Rank& rank, bool odd, float* input, float* output)>;

struct Disagreement {
  const char* name;
  Calling call;
  std::vector<std::string> phrases;
};

void all_reduce(Rank& rank, float* input, float* output, std::size_t count, ncclDataType_t type = ncclFloat32,
                ncclRedOp_t op = ncclSum) {
  ncclAllReduce(input, output, count, type, op, rank.comm, rank.stream);
}

void transfer(Rank& rank, float* buffer, std::size_t sent, std::size_t received) {
  if (rank.index == 1) ncclSend(buffer, sent, ncclFloat32, rank.size() - 1, rank.comm, rank.stream);
  if (rank.index == rank.size() - 1) ncclRecv(buffer, received, ncclFloat32, 1, rank.comm, rank.stream);
}

std::vector<Disagreement> disagreements() {
  return {
      {"Count",
       [](Rank& rank, bool odd, float* in, float* out) { all_reduce(rank, in, out, odd ? 1000 : 1024); },
       {"call #2:", "AllReduce(1000 x float32, sum)", "AllReduce(1024 x float32, sum)"}},
      {"CountAcrossATunerBoundary",
       [](Rank& rank, bool odd, float* in, float* out) { all_reduce(rank, in, out, odd ? kLarge : 2); },
       {"AllReduce(1048576 x", "AllReduce(2 x"}},
      {"Type",
       [](Rank& rank, bool odd, float* in, float* out) {
         all_reduce(rank, in, out, 64, odd ? ncclInt32 : ncclFloat32);
       },
       {"64 x int32", "64 x float32"}},
      {"Op",
       [](Rank& rank, bool odd, float* in, float* out) {
         all_reduce(rank, in, out, 64, ncclFloat32, odd ? ncclMax : ncclSum);
       },
       {"max)", "sum)"}},
      {"Collective",
       [](Rank& rank, bool odd, float* in, float* out) {
         if (!odd) return all_reduce(rank, in, out, 64);
         ncclAllGather(in, out, 64, ncclFloat32, rank.comm, rank.stream);
       },
       {"AllGather(64", "AllReduce(64"}},
      {"TwoRoots",
       [](Rank& rank, bool odd, float* in, float* out) {
         ncclBroadcast(in, out, 64, ncclFloat32, odd ? 1 : 0, rank.comm, rank.stream);
       },
       {"root 0", "root 1"}},
      {"ShortSend",
       [](Rank& rank, bool, float*, float* out) { transfer(rank, out, 10, 100'000); },
       {"Send(10 x float32", "Recv(100000 x float32"}},
      {"LongSend",
       [](Rank& rank, bool, float*, float* out) { transfer(rank, out, kLarge, 10); },
       {"Send(1048576 x float32", "Recv(10 x float32"}},
  };
}

class Mismatch : public testing::TestWithParam<Disagreement> {};
INSTANTIATE_TEST_SUITE_P(In, Mismatch, testing::ValuesIn(disagreements()),
                         [](const auto& info) { return info.param.name; });

TEST_P(Mismatch, IsPrintedAndReportedOnEveryRank) {
  const CapturedStderr printed;
  Job job;
  job.run([](Rank& rank) {
    const Array<float> input = rank.array(std::vector<float>(kLarge));
    const Array<float> output = rank.array(std::vector<float>(kLarge));
    const Array<int> guard = rank.array(std::vector<int>(1024, 7));
    sum_rightly(rank);
    rank.barrier();
    GetParam().call(rank, rank.index == 1, input.data, output.data);
    expect_fault(rank, ncclInvalidUsage, GetParam().phrases);
    EXPECT_TRUE(mentions(ncclGetLastError(rank.comm), {named(1)}));
    EXPECT_EQ(rank.read(guard), std::vector<int>(1024, 7));
  });
  EXPECT_GE(printed.count(GetParam().phrases.back()), job.size());
}

TEST(Mismatches, InAGraphReplayPoisonThatAndEveryLaterReplay) {
  SKIP_WITHOUT_GPU();
  Job().run([](Rank& rank) {
    const Sum small(rank, 256);
    const Sum large(rank, kLarge);
    const Graph& first = rank.capture([&] { NCCL_OK(small.enqueue()); });
    const Graph& second = rank.capture([&] { NCCL_OK(large.enqueue()); });
    first.launch(rank.stream);
    small.expect_right();
    // The large calls are cut short, since rank 1 sends only the first rows of what they wait for.
    (rank.index == 1 ? first : second).launch(rank.stream);
    expect_fault(rank, ncclInvalidUsage, {"call #2:", "AllReduce(256 x", "AllReduce(1048576 x"});
    if (rank.index != 1) large.expect_poisoned();
    (rank.index == 1 ? second : first).launch(rank.stream);
    (rank.index == 1 ? large : small).expect_poisoned();
  });
}

TEST(Mismatches, LeaveANewCommunicatorWorking) {
  const CapturedStderr printed;
  Job().run([](Rank& rank) {
    Sum(rank, rank.index == 0 ? 8 : 9).enqueue();
    expect_fault(rank, ncclInvalidUsage, {"call #1:"});
  });
  Job().run(sum_rightly);
}

TEST(Mismatches, ThatAreHarmlessUnderNcclStayLegal) {
  Job().run([](Rank& rank) {
    const bool odd = rank.index == 1;
    const Array<float> values = rank.array(std::vector<float>(4, rank.index == 0 ? 3 : 0));
    NCCL_OK(ncclBcast(values.data, odd ? 16 : 4, odd ? ncclUint8 : ncclFloat32, 0, rank.comm, rank.stream));
    if (rank.index == 0) NCCL_OK(ncclSend(values.data, 2, ncclInt64, 1, rank.comm, rank.stream));
    if (odd) NCCL_OK(ncclRecv(values.data, 4, ncclFloat32, 0, rank.comm, rank.stream));
    float scalar = odd ? 2 : 1;
    ncclRedOp_t op{};
    NCCL_OK(ncclRedOpCreatePreMulSum(&op, &scalar, ncclFloat32, ncclScalarHostImmediate, rank.comm));
    NCCL_OK(ncclAllReduce(values.data, values.data, 4, ncclFloat32, op, rank.comm, rank.stream));
    EXPECT_EQ(rank.read(values), std::vector<float>(4, 3.0F * static_cast<float>(rank.size() + 1)));
    std::this_thread::sleep_for(kQuietSpell);
    EXPECT_EQ(async_error(rank.comm), ncclSuccess);
  });
}

TEST(Stall, IsOneWarningThatNamesWhoIsMissingAndTheCallStillCompletes) {
  const CapturedStderr printed;
  Job(spread(), {{"TUTTI_STALL_SECONDS", "0.5"}}).run([&](Rank& rank) {
    sum_rightly(rank);
    if (rank.index == 1) {
      ASSERT_TRUE(eventually([&] { return printed.count("stalled") > 0; }));
      std::this_thread::sleep_for(kQuietSpell);
    }
    sum_rightly(rank);
  });
  EXPECT_EQ(printed.count("stalled"), 1);
  EXPECT_TRUE(
      mentions(printed.text(), {"Missing: " + named(1), "rank 1: call #1, AllReduce(256", ": call #2, AllReduce(256"}));
}

TEST(Stall, IsAnErrorOnceATimeoutIsSet) {
  const CapturedStderr printed;
  Job(spread(), {{"TUTTI_TIMEOUT_SECONDS", "0.5"}}).run([](Rank& rank) {
    const Sum sum(rank, 256);
    if (rank.index != 1) sum.enqueue();
    expect_fault(rank, ncclRemoteError, {"TUTTI_TIMEOUT_SECONDS", "Missing: " + named(1)});
    if (rank.index != 1) sum.expect_poisoned();
  });
}

}  // namespace
}  // namespace tutti::test
