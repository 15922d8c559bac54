#pragma once
#include <pthread.h>

#include <optional>
#include <utility>

namespace tutti {

/// The calling thread's own T, of which there is one for each `Tag`. Unlike a thread_local object, which exit()
/// destroys before it runs the client's atexit handlers and static destructors, it lasts for as long as the thread can
/// call us.
template <class T, class Tag = T>
T& per_thread() {
  static thread_local T* instance = nullptr;
  if (instance != nullptr) return *instance;
  // A thread's keys are destroyed after its thread_local objects, and again if a destructor uses them.
  static const auto key = []() -> std::optional<pthread_key_t> {
    pthread_key_t made{};
    if (pthread_key_create(&made, [](void*) { delete std::exchange(instance, nullptr); }) != 0) return {};
    return made;
  }();
  instance = new T;
  if (key) pthread_setspecific(*key, instance);
  return *instance;
}

}  // namespace tutti
