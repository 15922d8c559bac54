// The process's one table of handles: communicators, windows and the primitives' objects. The host never dereferences
// a handle, so a stale or foreign one is an error rather than a crash.
// Safe to use from any thread, and no call waits for longer than another's look-up.
#pragma once
#include <any>
#include <functional>
#include <optional>

namespace tutti::handle_table {

/// The handle is a number that is never reused.
void* add(std::any value);

/// For a handle that kernels dereference. `address` must stay allocated until it is removed.
void add_at(const void* address, std::any value);

/// Calls `visit` with the handle's value, if it is live.
void visit(const void* handle, const std::function<void(const std::any&)>& visit);

/// Nothing unless the handle is live, and its value is a `Value`.
template <class Value>
std::optional<Value> find(const void* handle) {
  std::optional<Value> found;
  visit(handle, [&](const std::any& any) {
    if (const auto* const value = std::any_cast<Value>(&any)) found = *value;
  });
  return found;
}

/// Whether the handle is live, and was made before the fork that started this process.
bool is_inherited(const void* handle);

/// Does nothing to a handle that is not live, or is inherited: a forked child has none of its parent's threads, so it
/// must never run their owners' destructors.
void remove(const void* handle);

}  // namespace tutti::handle_table
