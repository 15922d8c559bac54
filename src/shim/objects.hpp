// From handles to engines, and to the primitives' objects.
#pragma once
#include "base/handle_table.hpp"
#include "comm/engine.hpp"
#include "comm/handles.hpp"

namespace tutti {

inline std::shared_ptr<Engine> engine_of(ncclComm_t comm) { return look_up_ready(comm)->engine(); }

/// Whoever holds `object` keeps its engine alive.
template <class Object>
struct Held {
  std::shared_ptr<Engine> engine;
  std::shared_ptr<Object> object;

  Object* operator->() const { return object.get(); }
};

/// The handle table's entries of one kind.
template <class Handle, class Object>
class Objects {
 public:
  /// `argument` names such a handle in errors.
  explicit constexpr Objects(const char* argument) : argument_(argument) {}

  Handle add(Held<Object> held) const { return static_cast<Handle>(handle_table::add(std::move(held))); }

  Held<Object> operator[](Handle handle) const {
    std::optional<Held<Object>> held = handle_table::find<Held<Object>>(handle);
    if (!held)
      fail(ncclInvalidArgument, "{} is {}", argument_,
           handle == nullptr ? "NULL" : "not a live handle: it has been destroyed, or is of another kind");
    return std::move(*held);
  }

  void destroy(Handle handle) const {
    if (handle == nullptr) return;
    const Held<Object> checked = (*this)[handle];
    handle_table::remove(handle);
  }

 private:
  const char* argument_;
};

}  // namespace tutti
