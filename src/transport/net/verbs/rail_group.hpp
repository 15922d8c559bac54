// A rank's rails, and what comes from them: completions, signal messages and port events.
#pragma once
#include <map>

#include "transport/net/verbs/gpu_loopback.hpp"
#include "transport/net/verbs/rail_pairs.hpp"
#include "transport/net/verbs/verbs_transport.hpp"

namespace tutti {

/// Which of a rank's open adapters stand for its rails towards one peer.
struct RailView {
  std::array<std::optional<std::size_t>, kMaxRails> rails;
  std::size_t primaries = 0;
};

class RailGroup {
 public:
  /// One end of a connection.
  class User {
   public:
    virtual ~User() = default;
    virtual void on_port_down(std::size_t rail) = 0;
    /// Of a request on a queue pair that has this user's id.
    virtual void on_completion(std::size_t /*rail*/, const ibv_wc& /*completion*/) {}
    /// From a queue pair given to receive_from().
    virtual void on_signal(const ibv_wc& /*completion*/, const SignalMessage& /*message*/) {}
    /// The data before those signals is now visible to kernels.
    virtual void publish() {}
  };

  RailGroup(Device& device, const RailChoice& choice, const Settings& settings);

  Rail& operator[](std::size_t rail) { return *rails_[rail]; }
  /// Its primaries, then its spare. It always receives on these.
  const RailView& own() const { return own_; }
  RailStates states(const RailView& view) const;
  /// Opens another adapter of the host, to send on its rail. Call it before any region is registered, and without
  /// the proxy's lock: it waits for CUDA, which may wait for a kernel that needs the proxy.
  void borrow(const Adapter& adapter, const NetContext& context);
  /// The view in which each of a peer's `primaries` meets the open adapter on the same rail, where there is one.
  RailView following(std::span<const int> primaries) const;
  std::string describe() const;
  bool has_gpudirect() const { return has_gpudirect_; }

  void register_region(RegionId region, const Memory& memory);
  void deregister_region(RegionId region);

  /// Returns the user's id, which is never reused, so that a stale completion finds nobody.
  int add(User& user);
  void receive_from(std::size_t rail, QueuePair& pair, User& user);
  void remove(int id);

  /// Returns whether anything came.
  bool poll();
  /// Takes all that has come, and makes all data that has landed visible.
  void drain();
  /// From now until the completion queues are next seen empty, is_draining() holds.
  void expect_last_signals() { is_draining_ = true; }
  bool is_draining() const { return is_draining_; }
  void check_ports();
  /// As Transport::arm.
  bool arm(const NetContext& context);

 private:
  struct Receiving {
    QueuePair* pair;
    User* user;
  };

  bool open_gpu_loopback(const Rail& rail, const Settings& settings);
  void add_spare(const Adapter& adapter, const Settings& settings);
  bool retire_an_extra(const Error& cause);
  bool poll(std::size_t index);
  /// Returns whether data came before it.
  bool on_receive(std::size_t index, const ibv_wc& completion);
  void flush_gpu(std::size_t index);
  void flush_gpu_slowly();

  Device& device_;
  std::vector<std::unique_ptr<Rail>> rails_;
  RailView own_;
  bool has_gpudirect_ = false;
  std::unique_ptr<Memory> gpu_scratch_;                 // If the GPU needs flushes,
  std::vector<std::unique_ptr<GpuLoopback>> flushers_;  // and then one for each rail. Null if it has failed.

  std::map<int, User*> users_;
  int next_id_ = 0;
  std::map<std::pair<std::size_t, std::uint32_t>, Receiving> receivers_;  // By rail and queue pair.
  std::vector<User*> signalled_;
  bool is_draining_ = false;
};

}  // namespace tutti
