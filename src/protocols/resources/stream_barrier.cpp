#include "protocols/resources/stream_barrier.hpp"

#include <atomic>

namespace tutti {

std::vector<StreamWord> StreamBarrier::own(Set set, std::uint32_t value) const {
  std::vector<StreamWord> words;
  for (std::uint64_t& word : std::span(members_[rank_]->*set, members_.size())) words.push_back({&word, value});
  return words;
}

std::vector<StreamWord> StreamBarrier::in_all(Set set, std::uint32_t value) const {
  std::vector<StreamWord> words;
  words.reserve(members_.size());
  for (Words* member : members_) words.push_back({&(member->*set)[rank_], value});
  return words;
}

void StreamBarrier::meet(Launcher& launcher, std::uint32_t round) const {
  launcher.write_and_wait(in_all(&Words::rounds, round), own(&Words::rounds, round));
}

void StreamBarrier::leave(Launcher& launcher) const {
  launcher.write_and_wait(own(&Words::rounds, 0), {});
  launcher.write_and_wait(in_all(&Words::exits, 1), own(&Words::exits, 1));
  launcher.write_and_wait(own(&Words::exits, 0), {});
}

void StreamBarrier::stop() const {
  Words& words = *members_[rank_];
  set_high_half(words.rounds[rank_]);
  for (std::uint64_t& word : words.rounds) set_high_half(word);
  for (std::uint64_t& word : words.exits) set_high_half(word);
}

void StreamBarrier::report_waits(const AbortHandle& watch) const {
  for (const Set set : {&Words::rounds, &Words::exits}) {
    const std::uint64_t* const words = members_[rank_]->*set;
    for (int member = 0; member < std::ssize(members_); ++member)
      if (load_relaxed(words + member) < load_relaxed(words + rank_)) watch.report_waiting_for(member);
  }
}

}  // namespace tutti
