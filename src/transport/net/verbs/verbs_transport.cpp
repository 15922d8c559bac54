#include "transport/net/verbs/verbs_transport.hpp"

#include "base/log.hpp"
#include "transport/net/busy_list.hpp"
#include "transport/net/verbs/gpu_loopback.hpp"
#include "transport/net/verbs/receiver.hpp"
#include "transport/net/verbs/sender.hpp"

namespace tutti {
namespace {

class VerbsTransport : public Transport {
 public:
  VerbsTransport(const NetContext& context, Device& device, std::span<const Adapter> adapters, bool try_gpudirect)
      : context_(context) {
    for (const Adapter& adapter : adapters) rails_.emplace_back(adapter, device, context.settings);
    if (try_gpudirect) receiving_.gpudirect = open_gpu_loopbacks(device);
    if (!receiving_.gpudirect || device.info().gpudirect_ordered) {
      flushers_.clear();
      gpu_scratch_.reset();
    }
  }

  std::string describe() const override {
    std::string parts;
    for (const Rail& rail : rails_) parts += (parts.empty() ? "" : ", ") + rail.name();
    return text("verbs ({}{})", parts, receiving_.gpudirect ? ", GPUDirect" : "");
  }

  Place payload_place() const override { return receiving_.gpudirect ? Place::Device : Place::Host; }

  void register_region(RegionId region, const Memory& memory) override {
    for (Rail& rail : rails_) rail.register_region(region, memory);
  }

  void deregister_region(RegionId region) override {
    for (Rail& rail : rails_) rail.deregister_region(region);
  }

  void add_route(RouteId id, const Network::Route& route) override {
    senders_.try_emplace(route.peer, context_, rails_, route.peer).first->second.add_route(id, route);
  }

  void accept(int peer, Descriptor socket) override {
    receivers_.try_emplace(peer, context_, receiving_, peer, std::move(socket));
  }

  void shut_down() override {
    for (auto& [peer, sender] : senders_) sender.shut_down();
  }

  bool may_deliver(int peer) const override {
    const auto found = receivers_.find(peer);
    return found != receivers_.end() && (found->second.is_open() || receiving_.draining);
  }

  void submit(const ProxyOp& op) override { busy_.submit(senders_.at(op.route.peer), op); }

  bool progress() override {
    bool active = false;
    for (std::size_t rail = 0; rail < rails_.size(); ++rail) active |= poll(rail);
    if (!active) receiving_.draining = false;
    return busy_.progress() || active;
  }

  void tick() override {
    for (auto& [peer, sender] : senders_) sender.tick();
  }

 private:
  bool open_gpu_loopbacks(Device& device) {
    try {
      gpu_scratch_ = device.allocate(kGpuLoopbackBytes, Place::Device);
      for (const Rail& rail : rails_) flushers_.emplace_back(rail, device, *gpu_scratch_, context_.settings);
      return true;
    } catch (const Error& error) {
      log::warn("GPUDirect failed its self-test, so network data goes through host memory: {}", error.what());
      return false;
    }
  }

  bool poll(std::size_t index) {
    Rail& rail = rails_[index];
    std::array<ibv_wc, 32> room;
    const std::span<const ibv_wc> completions = rail.poll(rail.completions(), room);
    bool data_arrived = false;
    signalled_.clear();
    for (const ibv_wc& completion : completions) {
      if (Rail::is_receive(completion)) {
        const SignalMessage message = rail.take_signal(completion);
        signalled_.emplace_back(receiving_.by_queue_pair.at({index, completion.qp_num}))->receive(completion, message);
        data_arrived |= message.follows_data != 0;
      } else {
        senders_.at(QueuePair::owner_of(completion)).complete(index, completion);
      }
    }
    // Every rail flushes behind its own copy of a signal, so none is published before all of its data is visible.
    if (data_arrived && !flushers_.empty()) flushers_[index].flush();
    for (VerbsReceiver* receiver : signalled_) receiver->publish();
    return !completions.empty();
  }

  const NetContext& context_;
  Rails rails_;
  std::unique_ptr<Memory> gpu_scratch_;
  std::deque<GpuLoopback> flushers_;  // One for each rail, if the GPU needs flushes.
  VerbsReceiver::Shared receiving_{rails_};
  std::map<int, VerbsSender> senders_;
  std::map<int, VerbsReceiver> receivers_;
  BusyList<VerbsSender> busy_;
  std::vector<VerbsReceiver*> signalled_;
};

}  // namespace

std::unique_ptr<Transport> make_verbs_transport(const NetContext& context, Device& device,
                                                std::span<const Adapter> adapters, bool try_gpudirect) {
  return std::make_unique<VerbsTransport>(context, device, adapters, try_gpudirect);
}

}  // namespace tutti
