// A thread that carries out puts, gets and atomic adds on other ranks' registered memory, and theirs on this rank's.
//
// The network can only write. So whatever it cannot do alone is a message that the target's own thread applies:
//
//   put    straight from region to region if the network reaches both; else staged in messages, a piece in each
//   add    a message. It follows the earlier puts to that peer, whichever way they went
//   get    a message, which the target answers with a put
//   write  a staged put, whose last piece the target answers
#pragma once
#include <condition_variable>
#include <deque>
#include <thread>

#include "base/clock.hpp"
#include "base/poller_mutex.hpp"
#include "rma/message_rings.hpp"

namespace tutti {

struct RmaOperation {
  enum class Kind : std::uint64_t {
    Put,
    PutValue,  ///< Of the first `bytes` of `value`.
    Add,       ///< To a 64-bit word.
    Get,
    GetDone,    ///< Follows the put that answers a get.
    Write,      ///< A put that is awaited, so its memory must still be there. `value` is set in its last piece.
    WriteDone,  ///< Answers that piece. `value` is set if the memory was there.
  };

  /// Within one rank's registered memory.
  struct Address {
    std::uint64_t region = 0;
    std::uint64_t offset = 0;
  };

  Kind kind;
  Address local;
  Address remote;
  std::uint64_t bytes = 0;
  std::uint64_t value = 0;
};

class RmaProxy final : public StagedRmaClient::BulkPath {
 public:
  /// Collective.
  explicit RmaProxy(Primitives& primitives);
  ~RmaProxy() override;

  using BulkWrite = StagedRmaClient::BulkWrite;
  void start(std::shared_ptr<BulkWrite> write) override;
  void cancel() override;
  void wake() override;

  /// A source of operations. The thread polls it with the lock held, and stays alert while there is any.
  class Client {
   public:
    virtual ~Client() = default;
    /// Returns whether it found work. What it throws is the communicator's fault.
    virtual bool poll() = 0;
    /// Takes the place of poll() after a fault, when no operation will complete any more.
    virtual void discard() = 0;
  };

  /// Waits until all that has arrived is applied or answered. Since more may keep coming, it gives up after a second.
  void settle();

  [[nodiscard]] std::unique_lock<std::mutex> lock() { return mutex_.lock(); }
  // These need the lock.
  void add(Client& client);
  /// Its operations must be done, unless there is a fault.
  void remove(Client& client);

  /// The network's names for both ends of a put.
  struct NetRegions {
    RegionId source;
    RegionId target;
  };
  /// Operations on one peer start in order. `on_done` runs once a get's data is here, or any other's source is free.
  void submit(int peer, const RmaOperation& operation, std::function<void()> on_done = {},
              std::optional<NetRegions> direct = {});

 private:
  struct Queued {
    RmaOperation operation;
    std::function<void()> on_done;
    std::optional<NetRegions> direct;
    std::shared_ptr<BulkWrite> write;  ///< Its source takes the place of the local region.
  };

  struct Peer {
    std::deque<Queued> unsent;
    std::deque<std::pair<MessageRings::Ticket, std::function<void()>>> leaving;
    std::deque<std::function<void()>> gets;         ///< Answers come in order.
    std::deque<std::shared_ptr<BulkWrite>> writes;  ///< So do these.
    Clock::time_point last_progress;
  };

  void run();
  bool progress();
  bool send_to(int rank);
  /// Returns false if there is no room. Otherwise its operation is what is left of it.
  bool send_piece(int rank, Queued& queued);
  bool receive_from(int rank);
  /// Returns the size of the message's payload.
  std::size_t apply(int rank, const RmaOperation& operation, std::span<const std::byte> payload);
  /// Returns false if nothing here was waiting for that answer.
  bool finish(int rank, const RmaOperation& answer);
  void add_to(RmaOperation::Address word, std::uint64_t value);
  void raise(const Error& error);

  RmaContext& rma_;
  MessageRings rings_;
  const std::unique_ptr<Memory> pinned_word_;
  std::atomic<bool> woken_ = false;

  PollerMutex mutex_;  // Guards all that follows, and `rings_`.
  std::condition_variable wakeup_;
  std::vector<Client*> clients_;
  std::map<int, Peer> busy_peers_;
  std::uint64_t idle_passes_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tutti
