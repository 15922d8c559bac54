// The sending end of a verbs link.
#pragma once
#include <bitset>
#include <deque>
#include <map>

#include "transport/net/fixed_reader.hpp"
#include "transport/net/outlet.hpp"
#include "transport/net/verbs/bundle.hpp"

namespace tutti {

class VerbsSender {
 public:
  VerbsSender(const Site& site, Rails& rails, int peer);

  void add_route(RouteId id, const Network::Route& route);
  bool is_idle() const { return waiting_.empty() && flying_.empty(); }
  void submit(const Job& job) { waiting_.push_back(job); }
  bool progress();
  void complete(std::size_t rail, const ibv_wc& completion);
  void tick();
  void hang_up() { outlet_.close(); }

 private:
  struct Flying {
    RequestRing::Receipt receipt;
    std::array<std::uint64_t, kMaxRails> posted;  // It has landed once each rail has completed this many requests.
  };
  struct Breakage {
    Error error;
    Clock::time_point since;
  };

  void converse();
  void hear(const RouteAnswer& answer);
  bool post_waiting();
  bool stage_put(const Job& job, const RemoteRegion& target);
  bool stage_signal(const Job& job, const RemoteRegion& signals);
  bool stage_notices(const Job& job);
  bool finish_landed();
  void drop_all();

  const Site& site_;
  int peer_;
  std::optional<Bundle> pairs_;  // Gone once the peer is.
  bool by_notice_ = false;
  std::optional<Breakage> breakage_;

  std::deque<std::pair<RouteId, Network::Route>> unanswered_;
  bool has_asked_ = false;  // About the first of them. With one at a time, the socket always has room.
  FixedReader<RouteAnswer> reader_;
  std::map<RouteId, RouteAnswer> routes_;

  std::deque<Job> waiting_;
  std::uint64_t staged_bytes_ = 0;  // Of the first waiting job.
  std::deque<Flying> flying_;
  std::size_t next_rail_ = 0;
  std::bitset<kMaxRails> carried_data_;  // Since the last notice.
  std::uint64_t notices_ = 0;

  Outlet outlet_;
};

}  // namespace tutti
