// One thread does all the work of this process's GPUs, a step of each ready task in turn.
#pragma once
#include <vector>

#include "api.hpp"

namespace sim {

/// Does what it can without blocking, and returns whether the task is done.
using Step = std::function<bool()>;

struct Task;
using Tasks = std::vector<std::shared_ptr<Task>>;

// The caller of these holds the driver's lock, which they give up while they wait.
std::shared_ptr<Task> schedule(const Context& context, Step step, Tasks after);
bool are_done(const Tasks& tasks);
void wait_for(const Tasks& tasks);
void wait_for_context(const Context& context);

/// For steps. Without it for a while, the scheduler takes all tasks to be waiting, and naps.
void note_progress();

}  // namespace sim
