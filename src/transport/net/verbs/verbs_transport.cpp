#include "transport/net/verbs/verbs_transport.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "transport/net/verbs/path_probe.hpp"
#include "transport/net/verbs/rail_crossing.hpp"
#include "transport/net/verbs/receiver.hpp"
#include "transport/net/verbs/sender.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

/// The pause before a probe is a quarter of the time for which the link has been off its best path, within these.
constexpr Clock::duration kShortestProbePause = 500ms;
constexpr Clock::duration kLongestProbePause = 60s;

class VerbsTransport : public Transport {
 public:
  VerbsTransport(const NetContext& context, Device& device, const RailChoice& choice)
      : context_(context), choice_(choice), rails_(device, choice, context.settings) {}

  std::string describe() const override { return text("verbs ({})", rails_.describe()); }
  Place payload_place() const override { return rails_.has_gpudirect() ? Place::Device : Place::Host; }

  void register_region(RegionId region, const Memory& memory) override { rails_.register_region(region, memory); }
  void deregister_region(RegionId region) override { rails_.deregister_region(region); }

  void finish_opening() override {
    keeps_to_rails_ = must_keep_to_rails(context_, rails_, choice_.rails_of);
    if (!keeps_to_rails_) return;
    log::info("data keeps to the receiver's rail");
    for (const Adapter& adapter : choice_.all) {
      const auto has_it = [&](const std::vector<int>& rails) { return std::ranges::count(rails, adapter.rail) != 0; };
      if (std::ranges::any_of(choice_.rails_of, has_it)) rails_.borrow(adapter, context_);
    }
  }

  std::unique_ptr<Sender> connect(const Dial& dial, SendQueue& queue) override {
    Peer& peer = peers_[dial.peer];
    const std::vector<int>& theirs = choice_.rails_of[dial.peer];
    const bool follows = keeps_to_rails_ && would_cross(choice_.rails_of[context_.control.rank()], theirs);
    peer.knowledge.view = follows ? rails_.following(theirs) : rails_.own();
    peer.knowledge.in_use = {};
    peer.has_better_path = false;
    peer.probe.reset();
    peer.connected_at = peer.probed_at = Clock::now();
    if (peer.knowledge.has_no_path || rails_.states(peer.knowledge.view).usable == 0) return nullptr;
    return std::make_unique<VerbsSender>(context_, rails_, dial, peer.knowledge, queue);
  }

  std::unique_ptr<Receiver> accept(const DataHello& hello, Descriptor socket) override {
    return std::make_unique<VerbsReceiver>(context_, rails_, hello, std::move(socket));
  }

  bool has_better_path(int rank, bool is_on_fallback) override {
    Peer& peer = peers_[rank];
    if (is_on_fallback) peer.knowledge.in_use = {};
    const PathKnowledge& known = peer.knowledge;
    if (peer.has_better_path) return true;
    if (known.primaries != 0 && merit_of(known.in_use, known.primaries) == best_merit(known.primaries)) return false;
    const Clock::duration pause =
        std::clamp((peer.probed_at - peer.connected_at) / 4, kShortestProbePause, kLongestProbePause);
    if (!peer.probe && rails_.states(known.view).usable != 0 && Clock::now() > peer.probed_at + pause)
      peer.probe.emplace(context_, rails_, rank, known.view);
    return false;
  }

  bool progress() override { return rails_.poll(); }
  bool arm() override { return rails_.arm(context_); }

  void tick() override {
    rails_.check_ports();
    for (auto& [rank, peer] : peers_)
      if (peer.probe) poll_probe(peer);
  }

 private:
  struct Peer {
    PathKnowledge knowledge;
    Clock::time_point connected_at;
    Clock::time_point probed_at;
    std::optional<PathProbe> probe;
    bool has_better_path = false;
  };

  static void poll_probe(Peer& peer) {
    const std::optional<RailPairs> working = peer.probe->poll();
    if (!working) return;
    const std::size_t primaries = peer.probe->primaries();
    PathKnowledge& known = peer.knowledge;
    known.suspects.bits &= ~working->bits;
    peer.has_better_path = merit_of(*working, primaries) > merit_of(known.in_use, primaries);
    known.has_no_path &= !peer.has_better_path;
    peer.probe.reset();
    peer.probed_at = Clock::now();
  }

  const NetContext& context_;
  const RailChoice choice_;
  RailGroup rails_;
  bool keeps_to_rails_ = false;
  std::map<int, Peer> peers_;
};

}  // namespace

std::unique_ptr<Transport> make_verbs_transport(const NetContext& context, Device& device, const RailChoice& choice) {
  return std::make_unique<VerbsTransport>(context, device, choice);
}

}  // namespace tutti
