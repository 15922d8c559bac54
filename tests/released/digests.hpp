// What release a5f4843 computed from the inputs in bits_test.cpp. A row is never changed. To add one, run that test
// with LD_PRELOAD set to a5f4843's library: it prints the rows that are missing.
#pragma once
#include <cstdint>
#include <string_view>

namespace tutti::test {

struct ReleasedDigest {
  std::string_view hosts;  ///< A letter for each rank.
  std::string_view type;
  std::uint64_t sum;
  std::uint64_t average;
};

inline constexpr ReleasedDigest kReleasedDigests[] = {
    {"aaa", "float64", 0xf5b264b482582b0b, 0x757957a7585ee09b},
    {"aaa", "float32", 0x833bc051cdba00fa, 0x9bd2d6212c09d29c},
    {"aaa", "float16", 0x1c27d1969dc2defc, 0xe615e8b5536fb553},
    {"aaa", "bfloat16", 0x6cb8d3069413ad0f, 0x9deac35d344da973},
    {"aaa", "float8e5m2", 0x3c1a99a010eaff6a, 0xdcf8490e81074e1},
    {"aaa", "float8e4m3", 0x7370ca66f8244c07, 0x9207668dd28aa1a8},
    {"aaaaaaaa", "float64", 0x7d90ae418ba07c32, 0xcc80998de3873582},
    {"aaaaaaaa", "float32", 0xcf314a001d49ac82, 0x3f16d0a0f5471e97},
    {"aaaaaaaa", "float16", 0x26d8a32ea3298fe1, 0x13144b2ed81311c5},
    {"aaaaaaaa", "bfloat16", 0x854cf44f61d0a055, 0x2cc86fce885f286d},
    {"aaaaaaaa", "float8e5m2", 0xad39abbf0a483060, 0x37b64c95b825a2f5},
    {"aaaaaaaa", "float8e4m3", 0x3cb8d7d2306add38, 0xb9d21fd9b74510f3},
    {"aaaaaaaaa", "float64", 0x4f8343e372011417, 0x34f58a2ff3a41690},
    {"aaaaaaaaa", "float32", 0x94b53f59d465b0b0, 0x8c5dbc6c19e2c285},
    {"aaaaaaaaa", "float16", 0x44008eca319587d8, 0x30d1f7eb20194f2a},
    {"aaaaaaaaa", "bfloat16", 0x2081636240c65241, 0x26381285f0244675},
    {"aaaaaaaaa", "float8e5m2", 0x168b0a725e1f0428, 0x5409a2e318cf3e3f},
    {"aaaaaaaaa", "float8e4m3", 0xd9c3042667533f81, 0xa0e7388744df809},
    {"aaaaaaaaaaaa", "float64", 0x92e589dae40ce475, 0x5f8dc5e06fd55800},
    {"aaaaaaaaaaaa", "float32", 0x2c0a23a99011fd5b, 0x8838cb3e8b5a7abc},
    {"aaaaaaaaaaaa", "float16", 0xcca8d8bd371113c3, 0x16fff96b351620af},
    {"aaaaaaaaaaaa", "bfloat16", 0x37718fec8776b47, 0xa7a03a69fdfee4df},
    {"aaaaaaaaaaaa", "float8e5m2", 0x829c5c5967994ef0, 0x284ebfb37bfd0114},
    {"aaaaaaaaaaaa", "float8e4m3", 0x3d2a0b04be1f98bc, 0x7b8719d1f3a8b82b},
    {"abc", "float64", 0xf5b264b482582b0b, 0x757957a7585ee09b},
    {"abc", "float32", 0x833bc051cdba00fa, 0x9bd2d6212c09d29c},
    {"abc", "float16", 0x1c27d1969dc2defc, 0x75772c550c4225e2},
    {"abc", "bfloat16", 0x6cb8d3069413ad0f, 0x189b6b6040c90d83},
    {"abc", "float8e5m2", 0x3c1a99a010eaff6a, 0xb419c06e1ba22bae},
    {"abc", "float8e4m3", 0x7370ca66f8244c07, 0xa639fc1ffc466e39},
    {"aaaabbbb", "float64", 0x16f6b6faec771203, 0x7b65220bdc999bb3},
    {"aaaabbbb", "float32", 0x738199ab6c044047, 0x80e6ef3c6902d36a},
    {"aaaabbbb", "float16", 0xe7108ffecb265317, 0xadce9c17bc6b946f},
    {"aaaabbbb", "bfloat16", 0x865176f8917388cc, 0x82b2eb37f2de5cbb},
    {"aaaabbbb", "float8e5m2", 0xa9aea41be8527a79, 0x61178f8db9d86e95},
    {"aaaabbbb", "float8e4m3", 0xac16a7c192ecdd8d, 0xc35297fb53f6a184},
    {"aaabbbccc", "float64", 0x4f8343e372011417, 0x34f58a2ff3a41690},
    {"aaabbbccc", "float32", 0x94b53f59d465b0b0, 0x8c5dbc6c19e2c285},
    {"aaabbbccc", "float16", 0x44008eca319587d8, 0x30d1f7eb20194f2a},
    {"aaabbbccc", "bfloat16", 0x2081636240c65241, 0x26381285f0244675},
    {"aaabbbccc", "float8e5m2", 0x168b0a725e1f0428, 0x5409a2e318cf3e3f},
    {"aaabbbccc", "float8e4m3", 0xd9c3042667533f81, 0xa0e7388744df809},
    {"aaaaaabbbbbb", "float64", 0x92e589dae40ce475, 0x5f8dc5e06fd55800},
    {"aaaaaabbbbbb", "float32", 0x2c0a23a99011fd5b, 0x8838cb3e8b5a7abc},
    {"aaaaaabbbbbb", "float16", 0xcca8d8bd371113c3, 0x16fff96b351620af},
    {"aaaaaabbbbbb", "bfloat16", 0x37718fec8776b47, 0xa7a03a69fdfee4df},
    {"aaaaaabbbbbb", "float8e5m2", 0x829c5c5967994ef0, 0x284ebfb37bfd0114},
    {"aaaaaabbbbbb", "float8e4m3", 0x3d2a0b04be1f98bc, 0x7b8719d1f3a8b82b},
    {"abcdefghijkl", "float64", 0x92e589dae40ce475, 0x5f8dc5e06fd55800},
    {"abcdefghijkl", "float32", 0x2c0a23a99011fd5b, 0x8838cb3e8b5a7abc},
    {"abcdefghijkl", "float16", 0xcca8d8bd371113c3, 0x37e3ea79cde8849},
    {"abcdefghijkl", "bfloat16", 0x37718fec8776b47, 0x43a2386ad5bb0df0},
    {"abcdefghijkl", "float8e5m2", 0x829c5c5967994ef0, 0x33317677c3b2f772},
    {"abcdefghijkl", "float8e4m3", 0x3d2a0b04be1f98bc, 0x73d3d169ac4a9356},
    {"abb", "float64", 0x9d28828cabd4def3, 0x431c6eb68c92eb8b},
    {"abb", "float32", 0xb6c80a308ac274dc, 0x5b16fc23c7fca4ed},
    {"abb", "float16", 0x2ac88bded3dffa29, 0xe741359827872456},
    {"abb", "bfloat16", 0xd06aee4261065e75, 0x70facadace7a61f7},
    {"abb", "float8e5m2", 0x65b8cb6ce6737fed, 0x26a7e34d9c96c2a7},
    {"abb", "float8e4m3", 0xfba659b05404bd19, 0xab1e284152b0baf},
    {"aaaaabbb", "float64", 0x5b0a30702af264b5, 0xb76e0dcc093cc085},
    {"aaaaabbb", "float32", 0x5742facd0f54283e, 0x362c7d7cc2c299e5},
    {"aaaaabbb", "float16", 0x233a427d11a76bf1, 0x2753210908b61459},
    {"aaaaabbb", "bfloat16", 0x51a690614d3a6773, 0x7265088edb68bcb4},
    {"aaaaabbb", "float8e5m2", 0x1420caf6b26f8e71, 0x379494896535f245},
    {"aaaaabbb", "float8e4m3", 0x27cf241adb0c8eec, 0xb931959402eaa386},
    {"abcabcaba", "float64", 0xbf2d44981f4dba83, 0xd9ea70427d2a6cf9},
    {"abcabcaba", "float32", 0xf6a7666e68668d65, 0x6213a83f1d63dd86},
    {"abcabcaba", "float16", 0x9a90354510a463d0, 0xa0ef30b7099dfcfc},
    {"abcabcaba", "bfloat16", 0xb460e57c3d6b44bb, 0x54804d9d2f90c26d},
    {"abcabcaba", "float8e5m2", 0x8f2a13c680a3bcd4, 0x878f3b542463552e},
    {"abcabcaba", "float8e4m3", 0xb69adba369dc864b, 0x1e5bab53c673af4d},
    {"aaaaaaaaaabb", "float64", 0xb1a20c20fd45da89, 0x10260c2ca4a99035},
    {"aaaaaaaaaabb", "float32", 0x4292153fdb86bbfe, 0x6fec14c20f343d60},
    {"aaaaaaaaaabb", "float16", 0xf87636f07d2c6185, 0xe12780ad6fbefe3a},
    {"aaaaaaaaaabb", "bfloat16", 0x81aacff079d6afcf, 0x915ced4c17046862},
    {"aaaaaaaaaabb", "float8e5m2", 0x39566472a19252be, 0xa7dd8958d2e84aa2},
    {"aaaaaaaaaabb", "float8e4m3", 0xfc442122780d8b69, 0xd2ee121e310a6c4a},
};

}  // namespace tutti::test
