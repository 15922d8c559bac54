// Helpers for tests with several threads. They use nothing of the library.
#pragma once
#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <vector>

namespace tutti::test {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

/// Enough for three levels of the tree. Sanitizers are slow to start threads.
constexpr int kManyRanks = kSanitized ? 80 : 256;

inline void on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
}

/// Looks for a generous while, since the machine may be busy.
inline bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

inline testing::AssertionResult mentions(const std::string& message, const std::vector<std::string>& phrases) {
  for (const std::string& phrase : phrases)
    if (message.find(phrase) == std::string::npos)
      return testing::AssertionFailure() << '"' << message << "\" lacks \"" << phrase << '"';
  return testing::AssertionSuccess();
}

}  // namespace tutti::test
