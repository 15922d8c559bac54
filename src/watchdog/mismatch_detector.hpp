// Finds calls on which ranks disagree.
#pragma once
#include "watchdog/peer_monitor.hpp"

namespace tutti {

/// A rank checks each receive with its sender, and each collective with the nearest rank before it, going round, that
/// has made that call. Those links lead from every rank to the first that called, so they cover all who take part.
/// Ranks exchange digests, and the calls themselves only once two digests differ.
class MismatchDetector {
 public:
  MismatchDetector(const Control& control, const FlightRecorder& recorder, PeerMonitor& peers)
      : control_(control), recorder_(recorder), peers_(peers) {}

  /// Asks for the queries that are due.
  void queue_queries(Clock::time_point now);
  /// Whichever of two neighbours leaves first must compare them, so this asks on both sides.
  void queue_last_queries();
  Query query_for(int rank);
  /// Throws an ncclInvalidUsage for a mismatch.
  void on_status(int rank, const Status& status, Clock::time_point now);

 private:
  /// Calls below these numbers need no more checking with that peer.
  struct Checked {
    std::uint64_t collectives = 0;
    std::uint64_t receives = 0;
  };
  /// A digest has differed, and the calls behind it have been asked for.
  struct DigestMismatch {
    int rank;
    CallRange range;
    Clock::time_point until;
  };

  int predecessor(int distance) const;
  void queue_collective_queries(Clock::time_point now);
  void check(int rank, const History& mine, const HistorySummary& theirs, std::uint64_t& checked,
             Clock::time_point now);
  [[noreturn]] void fail_for(int rank, const Difference& difference) const;

  const Control& control_;
  const FlightRecorder& recorder_;
  PeerMonitor& peers_;
  std::map<int, Checked> checked_;
  std::optional<DigestMismatch> digest_mismatch_;

  std::uint64_t calls_seen_ = 0;
  Clock::time_point last_call_at_;
  std::uint64_t target_ = 0;  // The search for a rank that has made this many collectives
  Clock::time_point target_since_;
  int reach_ = 1;  // has asked this many predecessors.
};

}  // namespace tutti
