#include "bench/limits.hpp"

#include <gtest/gtest.h>

namespace tutti::bench {
namespace {

const Machine kSharedGpu{.gpus = 1, .ranks_per_gpu = 8, .blocks_per_rank = 16};

TEST(Limits, RanksThatShareAGpuGetTheirShareOfIt) {
  EXPECT_EQ(limits_for({}, kSharedGpu).variables, (Environment{{"NCCL_MAX_CTAS", "16"}}));
  EXPECT_EQ(limits_for({{"NCCL_MAX_NCHANNELS", "32"}}, kSharedGpu).max_ctas, 16);
  EXPECT_EQ(limits_for({{"TUTTI_MAX_CTAS", "32"}}, kSharedGpu).max_ctas, 16);
  EXPECT_EQ(limits_for({{"NCCL_MAX_CTAS", "32"}}, kSharedGpu).max_ctas, 32);
}

TEST(Limits, SharingAGpuLiftsNoLimit) {
  EXPECT_EQ(limits_for({{"NCCL_MAX_NCHANNELS", "1"}}, kSharedGpu).variables,
            (Environment{{"NCCL_MAX_CTAS", "1"}, {"NCCL_MAX_NCHANNELS", "1"}}));
}

TEST(Limits, TuttisOwnAppliesToNcclToo) {
  EXPECT_EQ(limits_for({{"NCCL_MAX_NCHANNELS", "1"}, {"TUTTI_MAX_CTAS", "8"}}, {}).variables,
            (Environment{{"NCCL_MAX_CTAS", "8"}, {"NCCL_MAX_NCHANNELS", "8"}, {"TUTTI_MAX_CTAS", "8"}}));
}

TEST(Limits, OddValuesCountAsTheyDoInNccl) {
  EXPECT_EQ(limits_for({{"NCCL_MAX_NCHANNELS", "0"}}, {}).max_ctas, 1);
  EXPECT_EQ(limits_for({{"NCCL_MAX_NCHANNELS", "-2"}, {"NCCL_MAX_CTAS", "0"}}, {}).max_ctas, std::nullopt);
  EXPECT_EQ(limits_for({{"NCCL_MAX_CTAS", "many"}}, kSharedGpu).max_ctas, 16);
}

TEST(Limits, ABadValueOfTuttisIsLeftForItToRefuse) {
  EXPECT_EQ(limits_for({{"TUTTI_MAX_CTAS", "many"}}, kSharedGpu).variables.at("TUTTI_MAX_CTAS"), "many");
}

}  // namespace
}  // namespace tutti::bench
