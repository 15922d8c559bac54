// One end of a link's two connections, and the memory that is registered with them.
#pragma once
#include <atomic>
#include <map>

#include "transport/net/plugin/frame.hpp"
#include "transport/net/plugin/request_tester.hpp"

namespace tutti {

/// The plugin's device that a rank uses.
struct PluginPort {
  NetPlugin& plugin;
  Device& device;
  int number = 0;
  std::string name;  ///< For messages.
  bool uses_gpu_memory = false;
  bool takes_dma_buf = false;
  bool needs_flush = false;  ///< After a receive into GPU memory.

  /// For the proxy, around calls that may reach CUDA.
  [[nodiscard]] std::shared_ptr<void> make_current() const { return uses_gpu_memory ? device.make_current() : nullptr; }
};

/// The SetupThread has it until state() is Open or Failed, and the proxy from then on.
class PluginConnection {
 public:
  using Handles = std::array<NetPlugin::Handle, 2>;
  enum class State { New, Listening, Open, Failed };

  /// The receiving end.
  explicit PluginConnection(const PluginPort& port);
  /// The sending end.
  PluginConnection(const PluginPort& port, const Handles& handles);
  PluginConnection(const PluginConnection&) = delete;
  PluginConnection& operator=(const PluginConnection&) = delete;
  ~PluginConnection() { close(); }

  /// One try. Returns whether the set-up is over.
  bool set_up();
  /// Ends the set-up at the next try. From any thread.
  void abandon() { is_abandoned_ = true; }

  State state() const { return state_; }
  /// A receiving end's, once it is no longer New.
  const Handles& handles() const { return handles_; }
  /// Once it has Failed.
  const std::string& failure() const { return failure_; }

  /// Slots take turns. Null means "try again".
  std::span<std::byte> slot(std::uint64_t number) { return frames_->slots[number % kFrameSlots]; }
  void* post_frames(std::span<std::byte> in_slot);
  std::optional<std::size_t> test_frames(void* request) { return frames_tester_.test(port_.plugin, request, !sends_); }

  struct Payload {
    const Memory* memory = nullptr;
    std::span<std::byte> bytes;
    void* request = nullptr;
    bool is_flushing = false;
  };
  /// Sends or receives. Returns false for "try again".
  bool post(Payload& payload);
  /// Whether it has been sent, or has arrived where kernels can see it. After that it must not be asked again.
  bool is_complete(Payload& payload);

  /// For memory that is about to go. A request cannot be cancelled, so one that uses it makes the connection fail.
  void forget(const Memory& memory);

 private:
  struct Registration {
    void* key = nullptr;
    int requests = 0;
  };

  bool try_to_open();
  Registration& registration_of(const Memory& memory);
  void* post(void* comm, std::span<std::byte> bytes, void* key) const;
  void close();

  const PluginPort& port_;
  const bool sends_;
  std::atomic<State> state_ = State::New;
  std::atomic<bool> is_abandoned_ = false;
  std::string failure_;
  Handles handles_{};
  std::array<void*, 2> listeners_{};
  std::array<void*, 2> comms_{};  // For frames, and for payloads.
  std::unique_ptr<FrameSlots> frames_ = std::make_unique<FrameSlots>();
  std::optional<void*> frames_key_;
  RequestTester frames_tester_;
  RequestTester payloads_tester_;
  std::map<const Memory*, Registration> registrations_;
};

}  // namespace tutti
