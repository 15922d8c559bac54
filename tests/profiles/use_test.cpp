// TUTTI_PROFILE, from outside the library.
#include <tutti/layout.h>
#include <tutti/tuner.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "../bootstrap/expectations.hpp"
#include "../watchdog/captured_stderr.hpp"
#include "harness/harness.hpp"

namespace tutti::test {
namespace {

constexpr int kRanks = 4;

/// AllReduce of 1000 to 2000 bytes. No model would choose this for so few.
constexpr const char* kOddRule = R"({"collective": "AllReduce", "buffers": "plain", "min_bytes": 1000,
                                     "max_bytes": 2000, "algorithm": "staged-two-shot"})";

class Profiles : public testing::Test {
 protected:
  ~Profiles() override { std::remove(path_.c_str()); }

  static tuttiLayout_t usual_layout() {
    tuttiLayout_t layout{};
    NCCL_OK(tuttiCommGetLayout(Job::shared(kRanks)[0].comm, &layout));
    return layout;
  }

  Variables profile(const std::string& rules, const tuttiLayout_t& here = usual_layout()) const {
    std::ofstream(path_) << join(R"({"format": "tutti-profile", "version": 1, "layouts": [{"device": ")", here.device,
                                 R"(", "ranks": )", here.ranks, R"(, "hosts": )", here.hosts, R"(, "gpus": )",
                                 here.gpus, R"(, "link": ")", here.link, R"(", "network": ")", here.network,
                                 R"(", "rules": [)", rules, "]}]}");
    return {{"TUTTI_PROFILE", path_}};
  }

  const std::string path_ = join(testing::TempDir(), "tutti-profile-", getpid(), ".json");
};

tuttiChoice_t choice_of(ncclComm_t comm, std::size_t bytes, const char* collective = "AllReduce") {
  tuttiChoice_t choice{};
  NCCL_OK(tuttiCommExplain(comm, collective, bytes, ncclUint8, &choice));
  return choice;
}

TEST_F(Profiles, ARuleCoversItsOwnCollectiveAndSizesAndNoOthers) {
  Job(spread(kRanks), profile(kOddRule)).run([](Rank& rank) {
    for (const std::size_t bytes : {1000, 2000}) EXPECT_STREQ(choice_of(rank.comm, bytes).algorithm, "staged-two-shot");
    for (const std::size_t bytes : {999, 2001}) EXPECT_STRNE(choice_of(rank.comm, bytes).algorithm, "staged-two-shot");
    EXPECT_STRNE(choice_of(rank.comm, 1000, "Broadcast").algorithm, "staged-two-shot");
    verify(rank, {{.kind = Kind::AllReduce, .count = 1000, .type = ncclUint8}});
  });
}

TEST_F(Profiles, ARuleForWindowsLeavesPlainBuffersAlone) {
  Job job(spread(kRanks),
          profile(R"({"collective": "AllReduce", "buffers": "windows", "algorithm": "staged-two-shot"})"));
  EXPECT_STRNE(choice_of(job[0].comm, 1000).algorithm, "staged-two-shot");
}

TEST_F(Profiles, ARuleCapsTheBlocks) {
  Variables variables = profile(R"({"collective": "AllReduce", "buffers": "plain", "max_blocks": 2})");
  variables["NCCL_MAX_CTAS"] = "4";
  Job(spread(kRanks), variables).run([](Rank& rank) {
    EXPECT_EQ(choice_of(rank.comm, 1 << 24).blocks, 2);
    EXPECT_EQ(choice_of(rank.comm, 1 << 24, "Broadcast").blocks, 4);
    verify(rank, {{.kind = Kind::AllReduce, .count = 100'000}});
  });
}

TEST_F(Profiles, ARuleCapsTheBlocksAcrossHosts) {
  Variables variables{{"NCCL_SHM_DISABLE", "1"}, {"NCCL_P2P_DISABLE", "1"}, {"NCCL_MAX_CTAS", "4"}};
  tuttiLayout_t apart{};
  {
    Job job(spread(kRanks), variables);
    NCCL_OK(tuttiCommGetLayout(job[0].comm, &apart));
    ASSERT_EQ(apart.hosts, kRanks);
    ASSERT_GT(choice_of(job[0].comm, 1 << 24).blocks, 1);
  }
  variables.merge(profile(R"({"collective": "AllReduce", "buffers": "plain", "max_blocks": 1})", apart));
  Job(spread(kRanks), variables).run([](Rank& rank) {
    EXPECT_EQ(choice_of(rank.comm, 1 << 24).blocks, 1);
    verify(rank, {{.kind = Kind::AllReduce, .count = 100'000, .type = ncclInt32}});
  });
}

TEST_F(Profiles, TuttiAlgoWins) {
  Variables variables = profile(kOddRule);
  variables["TUTTI_ALGO"] = "staged-one-shot";
  Job job(spread(kRanks), variables);
  EXPECT_STREQ(choice_of(job[0].comm, 1000).algorithm, "staged-one-shot");
}

TEST_F(Profiles, OnlyRankZerosFileIsRead) {
  profile(kOddRule);
  std::vector<ncclComm_t> comms(kRanks);
  ncclUniqueId id;
  NCCL_OK(ncclGetUniqueId(&id));
  init_in_group(spread(kRanks), [&](int rank) {
    const Environment own(Variables{{"TUTTI_PROFILE", rank == 0 ? path_ : rank == 1 ? "/no/such/file" : ""}});
    NCCL_OK(ncclCommInitRank(&comms[rank], kRanks, id, rank));
  });
  Job(spread(kRanks), comms).run([](Rank& rank) {
    EXPECT_STREQ(choice_of(rank.comm, 1000).algorithm, "staged-two-shot");
  });
}

TEST_F(Profiles, OneForAnotherLayoutIsSkippedWithOneWarning) {
  tuttiLayout_t larger = usual_layout();
  ++larger.ranks;
  const Variables variables = profile(kOddRule, larger);
  const CapturedStderr log;
  Job job(spread(kRanks), variables);
  EXPECT_STRNE(choice_of(job[0].comm, 1000).algorithm, "staged-two-shot");
  EXPECT_EQ(log.count("skipping the profile"), 1);
  EXPECT_TRUE(mentions(log.text(), {path_, "ranks 4,", "ranks 5,"}));
}

TEST_F(Profiles, AnUnknownAlgorithmCostsOnlyItsOwnRule) {
  const Variables variables =
      profile(join(kOddRule, R"(, {"collective": "Reduce", "buffers": "plain", "algorithm": "x"})"));
  const CapturedStderr log;
  Job job(spread(kRanks), variables);
  EXPECT_STREQ(choice_of(job[0].comm, 1000).algorithm, "staged-two-shot");
  EXPECT_TRUE(mentions(log.text(), {path_, "layouts[0].rules[1]", "no algorithm \"x\""}));
}

void expect_every_rank_refuses(const Variables& variables, const std::vector<std::string>& phrases) {
  const Environment environment(variables);
  ncclUniqueId id;
  NCCL_OK(ncclGetUniqueId(&id));
  Job(spread(kRanks), std::vector<ncclComm_t>(kRanks)).run([&](Rank& rank) {
    ncclComm_t comm = nullptr;
    EXPECT_EQ(ncclCommInitRank(&comm, kRanks, id, rank.index), ncclInvalidArgument);
    EXPECT_TRUE(mentions(ncclGetLastError(nullptr), phrases));
  });
}

TEST_F(Profiles, AMalformedOneIsTheSameErrorOnEveryRank) {
  expect_every_rank_refuses(profile(R"({"collective": "Sum", "buffers": "plain"})"),
                            {path_, "layouts[0].rules[0].collective", "\"Sum\" is not one of"});
}

TEST_F(Profiles, AFileThatCannotBeAProfileIsAnErrorOnEveryRank) {
  expect_every_rank_refuses({{"TUTTI_PROFILE", path_}}, {path_, "No such file"});
  expect_every_rank_refuses({{"TUTTI_PROFILE", "/dev/zero"}}, {"/dev/zero", "limit of 1048576 bytes"});
}

}  // namespace
}  // namespace tutti::test
