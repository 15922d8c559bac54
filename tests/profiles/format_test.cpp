#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "base/error.hpp"
#include "base/text_file.hpp"
#include "plan/profile.hpp"

namespace tutti {
namespace {

const std::string kSamplePath = std::filesystem::path(TUTTI_TEST_SAMPLES) / "version-1.json";

const Profile kSample{
    {{"NVIDIA H100 80GB HBM3", 8, 1, 8, "nvlink", "none"},
     {{Kind::AllReduce, false, 0, 46340, "line-one-shot"},
      {Kind::AllReduce, false, 46341, Rule::kEndless, "staged-two-shot", 16},
      {Kind::AllReduce, true, 1024, 8589934592, "direct"},
      {.kind = Kind::ReduceScatter, .max_blocks = 1},
      {.kind = Kind::Reduce, .max_blocks = 2},
      {.kind = Kind::AllGather, .max_blocks = 3},
      {.kind = Kind::Broadcast, .max_blocks = 4},
      {.kind = Kind::AllToAll, .max_blocks = 5},
      {.kind = Kind::Gather, .max_blocks = 6},
      {.kind = Kind::Scatter, .max_blocks = 7}}},
    {{"CPU", 4, 2, 0, "cpu", "tcp"}, {}},
};

std::string replaced(std::string whole, const std::string& old, const std::string& fresh) {
  for (std::size_t at = whole.find(old); at != std::string::npos; at = whole.find(old, at + fresh.size()))
    whole.replace(at, old.size(), fresh);
  return whole;
}

Profile read_as_file(const std::string& contents) {
  const std::string path = testing::TempDir() + text("tutti-profile-{}.json", getpid());
  std::ofstream(path, std::ios::binary) << contents;
  const std::shared_ptr<void> remover(nullptr, [&](void*) { std::filesystem::remove(path); });
  return read_profile(path);
}

template <class Attempt>
std::string complaint_of(const Attempt& attempt) {
  try {
    attempt();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ncclInvalidArgument);
    return error.what();
  }
  return "accepted";
}

TEST(ProfileFormat, TheStoredVersionOneOpens) { EXPECT_EQ(read_profile(kSamplePath), kSample); }

TEST(ProfileFormat, WhatIsWrittenIsReadBack) {
  Profile profile = kSample;
  profile[0].layout.device = "a \"GPU\"\\\n\xC2\xAE";
  EXPECT_EQ(parse_profile(to_json(profile), "p"), profile);
  EXPECT_EQ(parse_profile(to_json({}), "p"), Profile{});
}

TEST(ProfileFormat, ANameThatIsNotUtf8IsStillWritten) {
  Profile profile = kSample;
  profile[0].layout.device = "GPU \xFF";
  EXPECT_EQ(parse_profile(to_json(profile), "p")[0].layout.device, "GPU \uFFFD");
}

TEST(ProfileFormat, LineEndsMarksAndEncodingsChangeNothing) {
  const std::string plain = to_json(kSample);
  std::string wide = "\xFF\xFE";
  for (const char letter : plain) wide += {letter, '\0'};
  for (const std::string& variant : {replaced(plain, "\n", "\r\n"), replaced(plain, "\n", "\r"), "\xEF\xBB\xBF" + plain,
                                     wide, replaced(plain, "1024", "1.024e3")})
    EXPECT_EQ(read_as_file(variant), kSample);
}

TEST(ProfileFormat, KeysMayComeInAnyOrder) {
  EXPECT_EQ(parse_profile(R"({"layouts": [{"rules": [{"max_blocks": 2, "max_bytes": null, "min_bytes": 5,
      "buffers": "windows", "collective": "Reduce"}], "network": "n", "link": "l", "gpus": 3, "hosts": 2, "ranks": 4,
      "device": "d"}], "version": 1, "format": "tutti-profile"})",
                          "p"),
            (Profile{{{"d", 4, 2, 3, "l", "n"}, {{Kind::Reduce, true, 5, Rule::kEndless, "", 2}}}}));
}

TEST(ProfileFormat, AMalformedOneIsRefusedWithItsFilePlaceAndCause) {
  const struct {
    std::string old, fresh, complaint;
  } cases[] = {
      {"\"version\": 1,", "\"version\": 1", "at line 4, column 8: syntax error"},
      {"\"version\": 1", R"("version": 2, "new": 0)", "at version: Tutti " TUTTI_VERSION " reads versions up to 1"},
      {"tutti-profile", "other", R"(at format: expected "tutti-profile", but found "other")"},
      {"\"hosts\": 2, ", "", R"(at layouts[1]: "hosts" is missing)"},
      {"\"ranks\": 8", "\"ranks\": \"8\"", "at layouts[0].ranks: expected a whole number from 1"},
      {"\"ranks\": 4", R"("ranks": 4, "ranks": 5)", R"(at layouts[1]: the key "ranks" is given twice)"},
      {"\"max_bytes\": 46340", "\"max_byte\": 1", R"(at layouts[0].rules[0]: the key "max_byte" is not one of)"},
      {"46341", "46340", "at layouts[0].rules[1]: its sizes overlap those of rules[0]"},
      {"46341", "-1", "at layouts[0].rules[1].min_bytes: expected a whole number from 0"},
      {"46341", "46341.5", "but found 46341.5"},
      {"8589934592", "1023", "at layouts[0].rules[2].max_bytes: expected a whole number from 1024"},
      {"\"Gather\"", R"("Send\n")", R"(at layouts[0].rules[8].collective: "Send\n" is not one of AllReduce, )"},
      {"\"windows\"", "\"window\"", R"(at layouts[0].rules[2].buffers: expected "plain" or "windows")"},
      {", \"max_blocks\": 7", "", "at layouts[0].rules[9]: a rule needs"},
      {"\"max_blocks\": 7", "\"max_blocks\": 0", "at layouts[0].rules[9].max_blocks: expected a whole number from 1"},
      {"\"tcp\"", std::string(100'000, '['), "nested more than 16 deep"},
  };
  const std::string stored = read_file(kSamplePath, kMaxProfileBytes).value();
  for (const auto& [old, fresh, complaint] : cases) {
    const std::string contents = replaced(stored, old, fresh);
    const std::string found = complaint_of([&] { parse_profile(contents, "my.json"); });
    EXPECT_TRUE(found.starts_with("the profile \"my.json\" is malformed: ")) << found;
    EXPECT_NE(found.find(complaint), std::string::npos) << found;
  }
  const std::string twice = complaint_of([] { parse_profile(to_json({kSample[1], kSample[1]}), "p"); });
  EXPECT_TRUE(twice.ends_with("at layouts[1]: it has the layout of layouts[0]")) << twice;
}

TEST(ProfileFormat, SizeIsLimited) {
  std::string padded = to_json(kSample);
  padded.resize(kMaxProfileBytes, ' ');
  EXPECT_EQ(read_as_file(padded), kSample);
  EXPECT_TRUE(complaint_of([&] { read_as_file(padded + ' '); }).ends_with("over the limit of 1048576 bytes"));
  const std::string crowd = '[' + replaced(std::string(300'000, '.'), ".", "{},");
  EXPECT_TRUE(complaint_of([&] { parse_profile(crowd, "p"); }).ends_with("at most 8192 objects and lists"));
}

TEST(ProfileFormat, DamageGivesAShortErrorOrAProfile) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::string damaged = to_json(kSample);
    damaged[random() % damaged.size()] = static_cast<char>(random());
    const std::string complaint = complaint_of([&] { parse_profile(damaged, "p"); });
    EXPECT_LT(complaint.size(), 400);
    EXPECT_EQ(complaint.find('\n'), std::string::npos);
  }
}

}  // namespace
}  // namespace tutti
