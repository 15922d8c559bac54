#include "protocols/resources/workspace.hpp"

#include "base/log.hpp"

namespace tutti {
namespace {

constexpr std::size_t kLogBytes = CallLog::kEntries * sizeof(LogEntry);
constexpr std::size_t kStopWords = 32;  // The flag and the backlog have a cache line each.

/// A single rank has only a few words, which are not worth a 2 MiB page of GPU memory.
Place local_place(int ranks) { return ranks > 1 ? Place::Device : Place::Host; }

}  // namespace

Workspace::Workspace(std::shared_ptr<Device> device, const MemoryPlan& plan, int rank, int ranks)
    : device_(std::move(device)),
      status_(device_->allocate(kLogBytes + (kStopWords + ranks) * sizeof(std::uint64_t), Place::Host)),
      local_(device_->allocate(plan.local.bytes, local_place(ranks))),
      stop_(reinterpret_cast<std::uint64_t*>(status_->data() + kLogBytes)),
      context_{.rank = rank,
               .ranks = ranks,
               .watch = {stop_, stop_ + kStopWords},
               .log = {reinterpret_cast<LogEntry*>(status_->data()), at<std::uint64_t>(plan.local.log_counters)},
               .broken = at<std::uint64_t>(plan.local.broken),
               .failures = at<std::uint64_t>(plan.local.failures),
               .attendance = at<std::uint64_t>(plan.local.attendance)} {}

std::uint64_t* Workspace::backlog_word() const { return stop_ + kStopWords / 2; }

void Workspace::stop_kernels() noexcept {
  store_relaxed(stop_, 1);
  try {
    device_->start_copy(context_.broken, stop_, sizeof *stop_);
  } catch (const Error& error) {
    log::warn("{}", error.what());  // CUDA itself has failed, so no kernel will run anyway.
  }
}

void Workspace::set_usable(bool usable) {
  std::uint64_t& pinned = stop_[1];  // A copy from pageable memory can wait behind the user's, and so behind a kernel.
  pinned = usable ? 0 : 1;
  device_->copy(context_.broken, &pinned, sizeof pinned);
}

}  // namespace tutti
