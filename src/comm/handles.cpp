#include "comm/handles.hpp"

#include <thread>

#include "base/handle_table.hpp"

namespace tutti {

ncclComm_t make_handle(std::shared_ptr<Communicator> communicator) {
  return static_cast<ncclComm_t>(handle_table::add(std::move(communicator)));
}

std::shared_ptr<Communicator> try_look_up(ncclComm_t handle) {
  if (handle_table::is_inherited(handle)) return nullptr;
  return handle_table::find<std::shared_ptr<Communicator>>(handle).value_or(nullptr);
}

std::shared_ptr<Communicator> look_up(ncclComm_t handle) {
  if (handle == nullptr) fail(ncclInvalidArgument, "comm is NULL");
  auto communicator = try_look_up(handle);
  if (!communicator)
    fail(ncclInvalidArgument,
         "comm {} is not a live communicator: it has been destroyed, or another library or process made it",
         static_cast<void*>(handle));
  return communicator;
}

std::shared_ptr<Communicator> look_up_ready(ncclComm_t handle) {
  auto communicator = look_up(handle);
  if (communicator->state() == ncclInProgress && !communicator->takes_calls_meanwhile())
    fail(ncclInvalidArgument,
         "comm has an operation in progress; poll ncclCommGetAsyncError until it is not ncclInProgress");
  return communicator;
}

std::shared_ptr<Communicator> look_up_idle(ncclComm_t handle) {
  auto communicator = look_up_ready(handle);
  while (communicator->state() == ncclInProgress) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  communicator->take_calls_meanwhile(false);
  return communicator;
}

void forget_handle(ncclComm_t handle) { handle_table::remove(handle); }

}  // namespace tutti
