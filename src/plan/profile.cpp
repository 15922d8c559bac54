#include "plan/profile.hpp"

#include <algorithm>

#include "base/text_file.hpp"
#include "plan/profile_json.hpp"
#include "protocols/names.hpp"

namespace tutti {
namespace {

using profile_json::Value;

constexpr std::string_view kFormat = "tutti-profile";
/// A new key or a new meaning takes a new version, and the readers of the old ones stay.
constexpr int kNewestVersion = 1;

constexpr std::int64_t kLargestSize = std::int64_t{1} << 52;
constexpr int kLargestCount = 1 << 20;

int count_in(const Value& value, int least) { return static_cast<int>(value.whole(least, kLargestCount)); }

Kind collective_in(const Value& value) {
  const std::string name = value.string();
  std::string allowed;
  for (const Kind kind : kCollectiveKinds) {
    if (name == name_of(kind)) return kind;
    allowed += text("{}{}", allowed.empty() ? "" : ", ", name_of(kind));
  }
  value.reject(text("{} is not one of {}", profile_json::excerpt(name), allowed));
}

Rule rule_in(const Value& value) {
  value.allow_only({"collective", "buffers", "min_bytes", "max_bytes", "algorithm", "max_blocks"});
  const Value buffers = value.at("buffers");
  Rule rule{.kind = collective_in(value.at("collective")), .in_windows = buffers.string() == "windows"};
  buffers.expect(rule.in_windows || buffers.string() == "plain", R"("plain" or "windows")");
  if (const auto bytes = value.find("min_bytes")) rule.min_bytes = bytes->whole(0, kLargestSize);
  if (const auto bytes = value.find("max_bytes")) rule.max_bytes = bytes->whole(rule.min_bytes, kLargestSize);
  if (const auto name = value.find("algorithm")) rule.algorithm = name->string();
  if (const auto blocks = value.find("max_blocks")) rule.max_blocks = count_in(*blocks, 1);
  if (rule.algorithm.empty() && rule.max_blocks == 0) value.reject(R"(a rule needs "algorithm" or "max_blocks")");
  return rule;
}

bool overlap(const Rule& one, const Rule& other) {
  return one.kind == other.kind && one.in_windows == other.in_windows && one.min_bytes <= other.max_bytes &&
         other.min_bytes <= one.max_bytes;
}

Tuning tuning_in(const Value& value) {
  value.allow_only({"device", "ranks", "hosts", "gpus", "link", "network", "rules"});
  Tuning tuning{{value.at("device").string(), count_in(value.at("ranks"), 1), count_in(value.at("hosts"), 1),
                 count_in(value.at("gpus"), 0), value.at("link").string(), value.at("network").string()}};
  for (const Value& element : value.at("rules").elements()) {
    const Rule rule = rule_in(element);
    const auto earlier = std::ranges::find_if(tuning.rules, [&](const Rule& other) { return overlap(rule, other); });
    if (earlier != tuning.rules.end())
      element.reject(text("its sizes overlap those of rules[{}]", earlier - tuning.rules.begin()));
    tuning.rules.push_back(rule);
  }
  return tuning;
}

Profile profile_in(const Value& top) {
  const Value format = top.at("format");
  format.expect(format.string() == kFormat, quote(kFormat));
  const Value version = top.at("version");
  if (count_in(version, 1) > kNewestVersion)
    version.reject(
        text("Tutti " TUTTI_VERSION " reads versions up to {}. Upgrade it, or run `tutti tune` again", kNewestVersion));
  top.allow_only({"format", "version", "layouts"});
  Profile profile;
  for (const Value& element : top.at("layouts").elements()) {
    Tuning tuning = tuning_in(element);
    const auto earlier = std::ranges::find(profile, tuning.layout, &Tuning::layout);
    if (earlier != profile.end()) element.reject(text("it has the layout of layouts[{}]", earlier - profile.begin()));
    profile.push_back(std::move(tuning));
  }
  return profile;
}

JsonOutput json_of(const Rule& rule) {
  JsonOutput json{{"collective", name_of(rule.kind)}, {"buffers", rule.in_windows ? "windows" : "plain"}};
  if (rule.min_bytes > 0) json["min_bytes"] = rule.min_bytes;
  if (rule.max_bytes != Rule::kEndless) json["max_bytes"] = rule.max_bytes;
  if (!rule.algorithm.empty()) json["algorithm"] = rule.algorithm;
  if (rule.max_blocks > 0) json["max_blocks"] = rule.max_blocks;
  return json;
}

JsonOutput json_of(const Tuning& tuning) {
  const Layout& layout = tuning.layout;
  JsonOutput json{{"device", layout.device},     {"ranks", layout.ranks}, {"hosts", layout.hosts},
                  {"gpus", layout.gpus},         {"link", layout.link},   {"network", layout.network},
                  {"rules", JsonOutput::array()}};
  for (const Rule& rule : tuning.rules) json["rules"].push_back(json_of(rule));
  return json;
}

}  // namespace

std::string describe(const Layout& layout) {
  return text("device {}, ranks {}, hosts {}, gpus {}, link {}, network {}", profile_json::excerpt(layout.device),
              layout.ranks, layout.hosts, layout.gpus, profile_json::excerpt(layout.link),
              profile_json::excerpt(layout.network));
}

Profile parse_profile(std::string_view contents, std::string_view path) {
  try {
    return profile_in(Value(profile_json::parse(contents)));
  } catch (const Error& error) {
    fail(ncclInvalidArgument, "the profile {} is malformed: {}", quote(path), error.what());
  }
}

Profile read_profile(const std::string& path) {
  const std::optional<std::string> contents = read_file(path, kMaxProfileBytes);
  if (const int number = errno; !contents)
    throw Error(ncclInvalidArgument, system_error(number, text("cannot read the profile {}", quote(path))).what());
  return parse_profile(as_utf8(*contents, path), path);
}

std::string to_json(const Profile& profile) {
  JsonOutput json{{"format", kFormat}, {"version", kNewestVersion}, {"layouts", JsonOutput::array()}};
  for (const Tuning& tuning : profile) json["layouts"].push_back(json_of(tuning));
  return dump(json, 2) + '\n';
}

}  // namespace tutti
