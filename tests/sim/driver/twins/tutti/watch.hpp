// A warp whose poll has failed lets all the others run.
#pragma once
#pragma GCC system_header

#define Patience ThreadPatience
#include_next <tutti/watch.hpp>
#undef Patience

namespace tutti {

class Patience {
 public:
  bool wears_thin() {
    sim::let_others_run();
    return ++polls_ % kPollsPerLook == 0;
  }

  bool keep_waiting(const Watch& watch, int rank) {
    if (!wears_thin()) return true;
    watch.report_waiting_for(rank);
    return !watch.stopped();
  }

 private:
  static constexpr unsigned kPollsPerLook = 64;

  unsigned polls_ = 0;
};

}  // namespace tutti
