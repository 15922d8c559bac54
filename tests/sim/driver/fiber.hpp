#pragma once
#include <csetjmp>
#include <functional>

namespace sim {

/// A thread that runs only when resumed, until it yields. For the scheduler's thread alone.
class Fiber {
 public:
  /// Fibers are used again once their job is done, and never freed.
  static Fiber& start(std::function<void()> job);

  /// Returns whether the job is done, after which the fiber is no longer the caller's.
  bool resume();
  void yield();

  /// Whether the address is on some fiber's stack.
  static bool is_on_a_stack(const void* address);

 private:
  Fiber();
  [[noreturn]] static void serve();

  std::function<void()> job_;
  std::jmp_buf own_, resumer_;
};

}  // namespace sim
