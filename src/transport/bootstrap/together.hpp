#pragma once
#include "transport/bootstrap/control.hpp"

namespace tutti {

/// Runs steps that all ranks take together. If this rank fails, the others hear why instead of waiting for it.
template <class Steps>
auto together(Control& control, const Steps& steps) {
  try {
    return steps();
  } catch (...) {
    control.abandon(current_error());
    throw;
  }
}

}  // namespace tutti
