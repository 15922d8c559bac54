// Entry points for allocating, registering and suspending memory.
#include "comm/group.hpp"
#include "comm/handles.hpp"
#include "comm/user_memory.hpp"
#include "shim/entry.hpp"
#include "shim/objects.hpp"

using namespace tutti;

ncclResult_t ncclMemAlloc(void** ptr, size_t size) {
  return guarded([&] {
    void*& address = required(ptr, "ptr");
    address = size == 0 ? nullptr : allocate_user_memory(size);
  });
}

ncclResult_t ncclMemFree(void* ptr) {
  return guarded([&] {
    if (ptr != nullptr) free_user_memory(ptr);
  });
}

/// Ranks register at different moments, so no call can count on its peers' buffers being registered. Every buffer
/// works through the inboxes, and NCCL too gives a null handle when it has nothing to register.
ncclResult_t ncclCommRegister(ncclComm_t comm, void* /*buff*/, size_t /*size*/, void** handle) {
  return guarded([&] {
    look_up(comm);
    required(handle, "handle") = nullptr;
  });
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* handle) {
  return guarded([&] {
    look_up(comm);
    if (handle != nullptr) fail(ncclInvalidArgument, "handle did not come from ncclCommRegister");
  });
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buff, size_t size, ncclWindow_t* win, int winFlags) {
  return guarded([&] {
    const auto communicator = look_up_idle(comm);
    required(win, "win") = nullptr;
    if (buff == nullptr) fail(ncclInvalidArgument, "buff is NULL");
    if (size == 0) fail(ncclInvalidArgument, "size is 0");
    const WindowUse use = (winFlags & NCCL_WIN_COLL_SYMMETRIC) != 0 ? WindowUse::Symmetric : WindowUse::OneSided;
    const auto add = [=] {
      const std::shared_ptr<Engine> engine = communicator->engine();
      communicator->collectively("ncclCommWindowRegister",
                                 [&] { *win = engine->windows().add(buff, size, use, engine->fault()); });
    };
    return Group::current().add({communicator, add, false});
  });
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win) {
  return guarded([&] {
    const auto communicator = look_up(comm);
    if (win == nullptr) return;
    const std::shared_ptr<Engine> engine = communicator->engine();
    if (engine->device_comms().may_have_stray_kernels()) return engine->windows().invalidate(win);
    engine->device_comms().settle();
    retire(std::make_shared<Held<Window>>(Held<Window>{engine, engine->windows().remove(win)}), engine->launcher());
  });
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t win, void** outUserPtr) {
  return guarded([&] { required(outUserPtr, "outUserPtr") = engine_of(comm)->windows().find(win)->base; });
}

/// NCCL ignores the flags that it does not know.
ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags) {
  return guarded([&] {
    const auto communicator = look_up_idle(comm);
    if ((flags & NCCL_SUSPEND_MEM) == 0) return ncclSuccess;
    return Group::current().add({communicator, [communicator] { communicator->suspend(); }, false});
  });
}

ncclResult_t ncclCommResume(ncclComm_t comm) {
  return guarded([&] {
    const auto communicator = look_up_idle(comm);
    return Group::current().add({communicator, [communicator] { communicator->resume(); }, false});
  });
}
