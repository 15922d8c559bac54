// A warp whose poll has failed lets all the others run.
#pragma once
#pragma GCC system_header

#define Patience ThreadPatience
#define SpinWait ThreadSpinWait
#include_next <tutti/watch.hpp>
#undef Patience
#undef SpinWait

namespace tutti {

class Patience {
 public:
  bool should_check_abort() {
    sim::let_others_run();
    return ++polls_ % kPollsPerCheck == 0;
  }

  bool wears_thin() { return should_check_abort(); }

  bool keep_waiting(const AbortHandle& watch, int rank) {
    if (!should_check_abort()) return true;
    watch.report_waiting_for(rank);
    return !watch.stopped();
  }

 private:
  static constexpr unsigned kPollsPerCheck = 64;

  unsigned polls_ = 0;
};
using SpinWait = Patience;

}  // namespace tutti
