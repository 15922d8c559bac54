#include "scheduler.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <thread>

#include "memory.hpp"

namespace sim {

struct Task {
  const Context* context;
  Step step;
  Tasks after;
  bool done = false;
};

namespace {

using namespace std::chrono_literals;

/// Enough for a block to pass a few barriers between two stores.
constexpr int kIdleSweepsBeforeNapping = 6;

int idle_sweeps = 0;

class Scheduler {
 public:
  Scheduler() {
    std::thread([this] { run(); }).detach();
  }

  Tasks pending;
  std::condition_variable_any submitted, finished;

 private:
  [[noreturn]] void run() {
    std::unique_lock lock(driver_lock());
    for (;; ++idle_sweeps) {
      submitted.wait(lock, [&] { return !pending.empty(); });
      // Kernels may be waiting for another process, or for a thread that has yet to launch.
      const int naps = idle_sweeps - kIdleSweepsBeforeNapping;
      if (naps > 0) submitted.wait_for(lock, 50us * std::min(naps, 40));
      Tasks ready;
      for (const auto& task : pending)
        if (are_done(task->after)) ready.push_back(task);
      lock.unlock();
      const Tasks done = step(std::move(ready));
      lock.lock();
      if (!done.empty()) retire(done);
    }
  }

  static Tasks step(Tasks tasks) {
    const std::lock_guard lock(mappings_lock());
    std::erase_if(tasks, [](const auto& task) { return !task->step(); });
    return tasks;
  }

  void retire(const Tasks& done) {
    for (const auto& task : done) *task = {.done = true};
    std::erase_if(pending, [](const auto& task) { return task->done; });
    note_progress();
    finished.notify_all();
  }
};

}  // namespace

std::shared_ptr<Task> schedule(const Context& context, Step step, Tasks after) {
  auto& scheduler = lasting<Scheduler>();
  scheduler.submitted.notify_one();
  return scheduler.pending.emplace_back(std::make_shared<Task>(Task{&context, std::move(step), std::move(after)}));
}

bool are_done(const Tasks& tasks) {
  return std::ranges::all_of(tasks, [](const auto& task) { return task->done; });
}

void wait_for(const Tasks& tasks) {
  lasting<Scheduler>().finished.wait(driver_lock(), [tasks] { return are_done(tasks); });
}

void wait_for_context(const Context& context) {
  Tasks own = lasting<Scheduler>().pending;
  std::erase_if(own, [&](const auto& task) { return task->context != &context; });
  wait_for(own);
}

void note_progress() { idle_sweeps = 0; }

}  // namespace sim
