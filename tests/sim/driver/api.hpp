// What all entry points share: one lock, a way to refuse a call, checked handles, and contexts.
#pragma once
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "machine.hpp"

namespace sim {

/// Guards all of the driver's objects.
std::mutex& driver_lock();

struct Refusal {
  CUresult code;
  std::string reason;  ///< Empty if the error is a fair answer to a query, and no fault of the caller's.
};

inline void require(bool rule_is_kept, CUresult code, const char* reason = "") {
  if (!rule_is_kept) throw Refusal{code, reason};
}

/// Runs an entry point's body under the lock, and turns a Refusal into its code.
CUresult api(const std::function<void()>& body, const char* call = __builtin_FUNCTION());

/// Runs a host function or a user object's destructor, which may not call CUDA.
void call_back(CUhostFn function, void* argument);

/// Threads of the driver outlive main(), so its state is never destroyed.
template <class T>
T& lasting() {
  static T* const object = new T;
  return *object;
}

/// The live objects of one type. A handle is an object's address.
template <class T>
class Handles {
 public:
  template <class Handle>
  static T& add(Handle* handle, std::shared_ptr<T> object = std::make_shared<T>()) {
    *handle = reinterpret_cast<Handle>(object.get());
    return *(all()[object.get()] = object);
  }

  template <class Handle>
  static const std::shared_ptr<T>& find(Handle handle) {
    const auto found = all().find(reinterpret_cast<const T*>(handle));
    require(found != all().end(), CUDA_ERROR_INVALID_HANDLE, "the handle was never made, or has been destroyed");
    return found->second;
  }

  template <class Handle>
  static void remove(Handle handle) {
    all().erase(find(handle).get());
  }

  static int count() { return static_cast<int>(all().size()); }

 private:
  static auto& all() { return lasting<std::map<const T*, std::shared_ptr<T>>>(); }
};

struct Context {
  CUdevice device;  ///< As this process numbers it.
  int gpu;          ///< As the machine does.
  unsigned long long id;
};

const Context& current_context();

/// The machine's number for one of this process's devices.
int gpu_of(CUdevice device);

/// Never the same twice.
unsigned long long next_id();

}  // namespace sim

/// Exports `function` as `name`, which dlsym finds only if the machine's driver is at least `version`.
#define SIM_SINCE(version, name, function)                                                                           \
  extern "C" auto* resolve_##function() { return sim::machine().driver_version >= (version) ? &function : nullptr; } \
  [[gnu::visibility("default"), gnu::ifunc("resolve_" #function)]] decltype(function) exported_##function __asm__(name);
