// What a profile needs beyond a JSON parser: no unknown or repeated keys, and complaints that say where.
#pragma once
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/json.hpp"

namespace tutti::profile_json {

using Json = nlohmann::json;

/// A wrong file given by mistake would otherwise fill the screen.
inline std::string excerpt(std::string_view untrusted) { return quote(untrusted.substr(0, 80)); }

/// A value, and its place, such as "layouts[0].rules[3].min_bytes".
class Value {
 public:
  explicit Value(const Json& json, std::string place = "") : json_(&json), place_(std::move(place)) {}

  [[noreturn]] void reject(std::string_view cause) const {
    fail(ncclInvalidArgument, "at {}: {}", place_.empty() ? "the top level" : place_, cause);
  }

  /// A null counts as left out.
  std::optional<Value> find(const char* key) const {
    expect(json_->is_object(), "an object");
    const auto found = json_->find(key);
    if (found == json_->end() || found->is_null()) return {};
    return Value(*found, place_.empty() ? key : text("{}.{}", place_, key));
  }

  Value at(const char* key) const {
    const std::optional<Value> found = find(key);
    if (!found) reject(text("\"{}\" is missing", key));
    return *found;
  }

  /// A misspelt key would otherwise change a rule's meaning in silence. Any object may have a "note".
  void allow_only(std::initializer_list<std::string_view> keys) const {
    expect(json_->is_object(), "an object");
    for (const auto& member : json_->items()) {
      if (member.key() == "note" || std::ranges::count(keys, member.key()) > 0) continue;
      std::string allowed;
      for (const std::string_view key : keys) allowed += text("{}, ", key);
      reject(text("the key {} is not one of {}note", excerpt(member.key()), allowed));
    }
  }

  std::vector<Value> elements() const {
    expect(json_->is_array(), "a list");
    std::vector<Value> values;
    for (const Json& element : *json_) values.emplace_back(element, text("{}[{}]", place_, values.size()));
    return values;
  }

  std::string string() const {
    expect(json_->is_string() && !json_->get_ref<const std::string&>().empty(), "a string that is not empty");
    return json_->get<std::string>();
  }

  /// 1024.0 is whole too. `most` is at most 2^53, so a double is exact.
  std::int64_t whole(std::int64_t least, std::int64_t most) const {
    const double number = json_->is_number() ? json_->get<double>() : 0.5;
    expect(number >= static_cast<double>(least) && number <= static_cast<double>(most) && number == std::floor(number),
           text("a whole number from {} to {}", least, most));
    return static_cast<std::int64_t>(number);
  }

  void expect(bool holds, std::string_view wanted) const {
    if (!holds) reject(text("expected {}, but found {}", wanted, shown()));
  }

 private:
  std::string shown() const {
    if (json_->is_structured()) return json_->is_array() ? "a list" : "an object";
    return json_->is_string() ? excerpt(json_->get_ref<const std::string&>()) : json_->dump();
  }

  const Json* json_;
  std::string place_;
};

/// Follows the parser to refuse what it would let through: a repeated key, whose meaning would depend on the order,
/// and more nesting or objects than a profile needs.
class Follower {
 public:
  bool operator()(int /*depth*/, Json::parse_event_t event, const Json& parsed) {
    using Event = Json::parse_event_t;
    if (event == Event::object_end || event == Event::array_end) {
      open_.pop_back();
    } else if (event == Event::key) {
      Container& object = open_.back();
      const auto& name = parsed.get_ref<const std::string&>();
      if (!object.keys.insert(name).second) reject(text("the key {} is given twice", excerpt(name)));
      const std::string quoted = excerpt(name);
      object.step = text("{}{}", open_.size() > 1 ? "." : "", quoted.substr(1, quoted.size() - 2));
    } else {
      if (!open_.empty() && open_.back().keys.empty()) open_.back().step = text("[{}]", open_.back().elements++);
      if (event != Event::value) enter();
    }
    return true;
  }

 private:
  static constexpr std::size_t kMaxDepth = 16;
  static constexpr int kMaxContainers = 8192;

  struct Container {
    std::set<std::string> keys;
    int elements = 0;
    std::string step;  ///< To the member that is being read.
  };

  void enter() {
    open_.emplace_back();
    if (open_.size() > kMaxDepth) reject(text("it is nested more than {} deep", kMaxDepth));
    if (++containers_ > kMaxContainers) reject(text("a profile has at most {} objects and lists", kMaxContainers));
  }

  [[noreturn]] void reject(std::string_view cause) const {
    std::string place;
    for (std::size_t depth = 0; depth + 1 < open_.size(); ++depth) place += open_[depth].step;
    Value(Json(), place).reject(cause);
  }

  std::vector<Container> open_;
  int containers_ = 0;
};

inline Json parse(std::string_view contents) {
  try {
    return Json::parse(contents, Follower());
  } catch (const Json::exception& error) {
    // The parser's words come after a tag of its own, and may end with any amount of the file.
    std::string_view cause = error.what();
    cause = cause.substr(cause.find("] ") + 2);
    if (constexpr std::string_view kOpening = "parse error "; cause.starts_with(kOpening))
      cause.remove_prefix(kOpening.size());
    fail(ncclInvalidArgument, "{}", cause.substr(0, std::min<std::size_t>(cause.find("; last read"), 200)));
  }
}

}  // namespace tutti::profile_json
