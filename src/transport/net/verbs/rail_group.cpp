#include "transport/net/verbs/rail_group.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "transport/net/verbs/signal_self_test.hpp"

namespace tutti {
namespace {

std::unique_ptr<Rail> open_rail(const Adapter& adapter, const Settings& settings) {
  auto rail = std::make_unique<Rail>(adapter, settings);
  if (rail->is_basic()) test_signals(*rail, settings);
  return rail;
}

}  // namespace

RailGroup::RailGroup(Device& device, const RailChoice& choice, const Settings& settings)
    : device_(device), own_{.primaries = choice.primaries.size()} {
  for (const Adapter& adapter : choice.primaries) rails_.push_back(open_rail(adapter, settings));
  has_gpudirect_ = choice.try_gpudirect &&
                   std::ranges::all_of(rails_, [&](const auto& rail) { return open_gpu_loopback(*rail, settings); });
  if (choice.spare) add_spare(*choice.spare, settings);
  for (std::size_t rail = 0; rail < rails_.size(); ++rail) own_.rails.at(rail) = rail;
  if (!has_gpudirect_ || device.info().gpudirect_ordered) {
    flushers_.clear();
    gpu_scratch_.reset();
  }
}

bool RailGroup::open_gpu_loopback(const Rail& rail, const Settings& settings) {
  try {
    if (!gpu_scratch_) gpu_scratch_ = device_.allocate(kGpuLoopbackBytes, Place::Device);
    flushers_.push_back(std::make_unique<GpuLoopback>(rail, device_, *gpu_scratch_, settings));
    return true;
  } catch (const Error& error) {
    log::warn("GPUDirect failed its self-test, so {}: {}",
              has_gpudirect_ ? "there is no spare adapter" : "network data goes through host memory", error.what());
    return false;
  }
}

void RailGroup::add_spare(const Adapter& adapter, const Settings& settings) {
  try {
    rails_.push_back(open_rail(adapter, settings));
  } catch (const Error& error) {
    return log::warn("there is no spare adapter: {}", error.what());
  }
  if (has_gpudirect_ && !open_gpu_loopback(*rails_.back(), settings)) rails_.pop_back();
}

// Nothing is received on it, so it needs no flusher.
void RailGroup::borrow(const Adapter& adapter, const NetContext& context) {
  if (std::ranges::find(rails_, label(adapter), &Rail::name) != rails_.end()) return;
  try {
    auto rail = open_rail(adapter, context.settings);
    if (has_gpudirect_) {
      const std::unique_ptr<Memory> scratch = device_.allocate(kGpuLoopbackBytes, Place::Device);
      const GpuLoopback self_test(*rail, device_, *scratch, context.settings);
    }
    const auto lock = context.proxy.lock();
    rails_.push_back(std::move(rail));
  } catch (const Error& error) {
    log::alert_once(
        text("{} cannot be used, so data for its rail may have to go over TCP: {}", label(adapter), error.what()));
  }
}

RailView RailGroup::following(std::span<const int> primaries) const {
  RailView view{.primaries = primaries.size()};
  for (std::size_t rail = 0; rail < rails_.size(); ++rail) {
    const auto same = std::ranges::find(primaries, rails_[rail]->adapter().rail);
    if (same != primaries.end()) view.rails.at(same - primaries.begin()) = rail;
  }
  return view.rails == RailView{}.rails ? own_ : view;
}

RailStates RailGroup::states(const RailView& view) const {
  RailStates states{.primaries = static_cast<std::uint16_t>(view.primaries)};
  for (std::size_t rail = 0; rail < kMaxRails; ++rail)
    if (view.rails[rail] && rails_[*view.rails[rail]]->is_up()) states.usable |= 1U << rail;
  return states;
}

std::string RailGroup::describe() const {
  std::string names;
  for (std::size_t rail = 0; rail < own_.primaries; ++rail) names += (rail == 0 ? "" : ", ") + rails_[rail]->name();
  return has_gpudirect_ ? names + ", GPUDirect" : names;
}

void RailGroup::register_region(RegionId region, const Memory& memory) {
  try {
    for (const auto& rail : rails_)
      if (!rail->is_retired()) rail->register_region(region, memory);
  } catch (const Error& error) {
    if (memory.can_be_staged() || !retire_an_extra(error)) throw;
    deregister_region(region);
    register_region(region, memory);
  }
}

// Each counts against the limit on locked memory too, and is not worth failing for.
bool RailGroup::retire_an_extra(const Error& cause) {
  for (std::size_t rail = rails_.size(); rail-- > own_.primaries;) {
    if (rails_[rail]->is_retired()) continue;
    log::warn("giving up the extra adapter {}: {}", rails_[rail]->name(), cause.what());
    for (const auto& [id, user] : users_) user->on_port_down(rail);
    rails_[rail]->retire();
    return true;
  }
  return false;
}

void RailGroup::deregister_region(RegionId region) {
  for (const auto& rail : rails_) rail->deregister_region(region);
}

int RailGroup::add(User& user) {
  users_[next_id_] = &user;
  return next_id_++;
}

void RailGroup::receive_from(std::size_t rail, QueuePair& pair, User& user) {
  receivers_[{rail, pair.number()}] = {&pair, &user};
}

void RailGroup::remove(int id) {
  const User* const user = users_.extract(id).mapped();
  std::erase_if(receivers_, [user](const auto& entry) { return entry.second.user == user; });
}

bool RailGroup::poll() {
  bool active = false;
  for (std::size_t rail = 0; rail < rails_.size(); ++rail) active |= poll(rail);
  if (!active) is_draining_ = false;
  return active;
}

void RailGroup::drain() {
  // Other peers may keep the queues from ever being empty, but none holds more than this.
  std::uint64_t most = 0;
  for (const auto& rail : rails_) most = std::max(most, rail->completions().size);
  for (std::uint64_t taken = 0; taken < most && poll(); taken += Rail::kCompletionsPerPoll) continue;
  if (gpu_scratch_) flush_gpu_slowly();
}

bool RailGroup::poll(std::size_t index) {
  Rail& rail = *rails_[index];
  if (rail.has_lost_queues()) return false;
  std::array<ibv_wc, Rail::kCompletionsPerPoll> room;
  const std::span<const ibv_wc> completions = rail.poll(rail.completions(), room);
  bool data_arrived = false;
  signalled_.clear();
  for (const ibv_wc& completion : completions) {
    if (ReceiveQueue::is_receive(completion))
      data_arrived |= on_receive(index, completion);
    else if (const auto user = users_.find(QueuePair::owner_of(completion)); user != users_.end())
      user->second->on_completion(index, completion);
  }
  // Every rail flushes behind its own copy of a signal, so none is published before all of its data is visible.
  if (data_arrived && gpu_scratch_) flush_gpu(index);
  for (User* receiver : signalled_) receiver->publish();
  return !completions.empty();
}

bool RailGroup::on_receive(std::size_t index, const ibv_wc& completion) {
  Rail& rail = *rails_[index];
  SignalMessage message;
  if (!rail.is_basic())
    message = rail.take_signal(completion);  // Even for a pair that has gone, as all need the buffer.
  const auto receiver = receivers_.find({index, completion.qp_num});
  if (receiver == receivers_.end()) return false;
  if (rail.is_basic()) message = receiver->second.pair->take_signal(completion);
  signalled_.emplace_back(receiver->second.user)->on_signal(completion, message);
  return message.follows_data != 0;
}

void RailGroup::flush_gpu(std::size_t index) {
  try {
    if (flushers_[index] && rails_[index]->is_up()) return flushers_[index]->flush();
  } catch (const Error& error) {
    log::warn("GPUDirect's flushes are slow from now on: {}", error.what());
    flushers_[index].reset();
  }
  flush_gpu_slowly();
}

// CUDA orders an adapter's finished writes before any work that is submitted afterwards.
void RailGroup::flush_gpu_slowly() {
  std::uint64_t word = 0;
  device_.copy(&word, gpu_scratch_->data(), sizeof word);
}

bool RailGroup::arm(const NetContext& context) {
  return std::ranges::count_if(rails_, [&](const auto& rail) { return rail->arm(context); }) > 0;
}

void RailGroup::check_ports() {
  for (std::size_t rail = 0; rail < rails_.size(); ++rail)
    if (rails_[rail]->take_port_failure())
      for (const auto& [id, user] : users_) user->on_port_down(rail);
}

}  // namespace tutti
