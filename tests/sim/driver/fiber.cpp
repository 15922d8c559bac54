// swapcontext makes a system call, so it only starts a fiber. The fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE
#include "fiber.hpp"

#include <sys/mman.h>
#include <ucontext.h>

#include <cstdint>
#include <vector>

#include "api.hpp"

namespace sim {
namespace {

constexpr std::size_t kStackBytes = 128 << 10;
constexpr std::size_t kAllStacksBytes = 32768 * kStackBytes;

std::byte* stacks = nullptr;
std::size_t stack_bytes_used = 0;
Fiber* starting = nullptr;

std::byte* new_stack() {
  if (stacks == nullptr) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    stacks = static_cast<std::byte*>(mmap(nullptr, kAllStacksBytes, PROT_READ | PROT_WRITE, flags, -1, 0));
    madvise(stacks, kAllStacksBytes, MADV_NOHUGEPAGE);
  }
  if (stacks == MAP_FAILED || stack_bytes_used == kAllStacksBytes) fail("there is no room for another warp's stack");
  return stacks + (stack_bytes_used += kStackBytes) - kStackBytes;
}

std::vector<Fiber*>& idle() { return lasting<std::vector<Fiber*>>(); }

}  // namespace

Fiber::Fiber() {
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack = {.ss_sp = new_stack(), .ss_size = kStackBytes};
  makecontext(&context, serve, 0);
  starting = this;
  if (_setjmp(resumer_) == 0) setcontext(&context);
}

void Fiber::serve() {
  Fiber* const self = starting;
  for (;;) {
    self->yield();
    self->job_();
    self->job_ = nullptr;
  }
}

Fiber& Fiber::start(std::function<void()> job) {
  if (idle().empty()) idle().push_back(new Fiber);
  Fiber& fiber = *idle().back();
  idle().pop_back();
  fiber.job_ = std::move(job);
  return fiber;
}

bool Fiber::resume() {
  if (_setjmp(resumer_) == 0) _longjmp(own_, 1);
  if (job_) return false;
  idle().push_back(this);
  return true;
}

void Fiber::yield() {
  if (_setjmp(own_) == 0) _longjmp(resumer_, 1);
}

bool Fiber::is_on_a_stack(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(stacks) < kAllStacksBytes;
}

}  // namespace sim
