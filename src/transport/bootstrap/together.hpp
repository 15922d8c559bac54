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

/// Collective, for a step that all ranks can do without. Returns who had the first error in it and what that was, or
/// nothing if no rank had any.
template <class Step>
std::string first_trouble(Control& control, const Fault& fault, const Step& step) {
  Bytes own;
  try {
    step();
  } catch (const Error& error) {
    own = error.what();
  }
  const std::vector<Bytes> all = control.all_gather(own, fault);
  for (int rank = 0; rank < control.size(); ++rank)
    if (!all[rank].empty()) return text("{} reports: {}", control.describe(rank), quote(all[rank]));
  return {};
}

}  // namespace tutti
