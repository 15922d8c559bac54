// The one path from a call to a plan to a launch, for collectives, sends, receives and one-sided calls.
#pragma once
#include "plan/copy_engines.hpp"
#include "plan/overrides.hpp"
#include "plan/tuner.hpp"
#include "protocols/resources/connections.hpp"

namespace tutti {

/// Where a call's buffers lie.
enum class Buffers : std::uint8_t {
  Plain,
  InWindows,  ///< The peers' are mapped here.
  InPool,     ///< The same, and the caller asks for the direct protocol.
};

class Planner {
 public:
  /// Collective.
  Planner(Resources& resources, const Settings& settings, Fault& fault);

  /// Safe from any thread, and launches nothing. See PlanRequest for `in_multicast`.
  Plan plan(const Work& work, Buffers buffers, bool in_multicast = false) const;
  /// For sends and receives that are all that their group holds. The copy engines take them over if they can.
  void offer_to_engines(std::span<PlannedCall> transfers) const;

  /// Does whatever can fail or wait for a peer, so that enqueue() cannot stop half way.
  void prepare(std::span<const PlannedCall> calls);
  /// In order. Neighbours whose plans allow it share a launch.
  void enqueue(std::span<const PlannedCall> calls, Launcher& launcher);
  /// So that neither waits for the other. See TransferLaunch::start for `keeps_moving`.
  void enqueue_side_by_side(std::span<const PlannedCall> collectives, std::span<const PlannedCall> transfers,
                            bool keeps_moving, Launcher& launcher);

 private:
  const CopyEngines copy_engines_;
  const Tuner tuner_;
  const Overrides overrides_;
  Connections connections_;
};

}  // namespace tutti
