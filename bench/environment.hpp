#pragma once
#include <cstdlib>
#include <map>
#include <optional>
#include <string>

namespace tutti::bench {

using Environment = std::map<std::string, std::string>;

/// Sets variables while it lives. No other thread may be reading the environment.
class ScopedEnvironment {
 public:
  explicit ScopedEnvironment(const Environment& wanted) {
    for (const auto& [name, value] : wanted) {
      const char* const before = std::getenv(name.c_str());
      previous_.emplace(name, before == nullptr ? std::nullopt : std::optional<std::string>(before));
      setenv(name.c_str(), value.c_str(), 1);
    }
  }
  ScopedEnvironment(const ScopedEnvironment&) = delete;
  ScopedEnvironment& operator=(const ScopedEnvironment&) = delete;
  ~ScopedEnvironment() {
    for (const auto& [name, value] : previous_)
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

 private:
  std::map<std::string, std::optional<std::string>> previous_;
};

}  // namespace tutti::bench
