#include "rma/device_api/window_directory.hpp"

#include <cstring>

#include "base/log.hpp"

namespace tutti {
namespace {

/// A stale handle is recognised until this many later windows have been deregistered.
constexpr std::size_t kDescriptorsRested = 8192;
constexpr std::size_t kLeastPageBytes = 64 << 10;

}  // namespace

template <class T>
T* WindowDirectory::allocate(std::size_t count) {
  const std::size_t bytes = round_up(count * sizeof(T), alignof(std::max_align_t));
  if (pages_.empty() || pages_.back()->size() - used_in_last_page_ < bytes) {
    pages_.push_back(device_.allocate(std::max(bytes, kLeastPageBytes), Place::Device));
    used_in_last_page_ = 0;
  }
  return reinterpret_cast<T*>(pages_.back()->data() + std::exchange(used_in_last_page_, used_in_last_page_ + bytes));
}

template <class T>
void WindowDirectory::write(T* to, const T* from, std::size_t count) {
  if (!pinned_)
    pinned_ = device_.allocate(std::max(sizeof(nccl_abi::Window), team_.world.ranks * sizeof(int)), Place::Host);
  std::memcpy(pinned_->data(), from, count * sizeof(T));
  device_.copy(to, pinned_->data(), count * sizeof(T));
}

ncclWindow_t WindowDirectory::add(std::uint64_t number, std::span<std::byte> own, const FlatSpace::Mapping& flat,
                                  const std::byte* multimem) {
  const std::lock_guard lock(mutex_);
  const nccl_abi::Window contents{.flat_base = flat.base,
                                  .lsa_rank = team_.lsa().rank,
                                  .world_rank = team_.world.rank,
                                  .stride = static_cast<std::uint32_t>(flat.stride / nccl_abi::kStrideUnit),
                                  .multimem_offset = team_.multimem_offset(multimem),
                                  .gin_handles = {number},
                                  .peer_offsets = peer_offsets(flat)};
  nccl_abi::Window* const descriptor = take_descriptor();
  write(descriptor, &contents);
  auto* const window = reinterpret_cast<ncclWindow_t>(descriptor);
  const nccl_abi::WindowTable::Entry entry{own.data(), own.size(), window};
  write(entry_at(entry_of_[window] = take_entry()), &entry);
  return window;
}

void WindowDirectory::remove(ncclWindow_t window) noexcept {
  const std::lock_guard lock(mutex_);
  const auto listed = entry_of_.extract(window);
  if (!listed) return;
  try {
    const nccl_abi::WindowTable::Entry no_entry{};
    write(entry_at(listed.mapped()), &no_entry);
    free_entries_.insert(listed.mapped());
    const nccl_abi::Window no_window{.peer_offsets = peer_offsets({})};
    write(retired_.emplace_back(reinterpret_cast<nccl_abi::Window*>(window)), &no_window);
  } catch (const Error& error) {
    log::info("{}", error.what());  // CUDA has failed or is shutting down, so no kernel will look.
  }
}

nccl_abi::Window* WindowDirectory::take_descriptor() {
  if (retired_.size() <= kDescriptorsRested) return allocate<nccl_abi::Window>();
  nccl_abi::Window* const oldest = retired_.front();
  retired_.pop_front();
  return oldest;
}

/// The lowest, since kernels search from the start.
int WindowDirectory::take_entry() {
  if (free_entries_.empty()) {
    auto* const table = allocate<nccl_abi::WindowTable>();
    if (!tables_.empty()) write(&tables_.back()->next, &table);
    const int first = static_cast<int>(tables_.size()) * nccl_abi::WindowTable::kEntries;
    tables_.push_back(table);
    for (int index = first; index < first + nccl_abi::WindowTable::kEntries; ++index) free_entries_.insert(index);
  }
  return free_entries_.extract(free_entries_.begin()).value();
}

nccl_abi::WindowTable::Entry* WindowDirectory::entry_at(int index) const {
  return tables_[index / nccl_abi::WindowTable::kEntries]->entries + index % nccl_abi::WindowTable::kEntries;
}

const int* WindowDirectory::peer_offsets(const FlatSpace::Mapping& flat) {
  if (const auto known = peer_offsets_.find(flat.stride); known != peer_offsets_.end()) return known->second;
  std::vector<int> offsets(team_.world.ranks, nccl_abi::kUnreachablePeer);
  for (int member = 0; member < team_.size; ++member)
    offsets[team_.first_rank() + member] = static_cast<int>(member * flat.stride / nccl_abi::kStrideUnit);
  int* const table = allocate<int>(offsets.size());
  write(table, offsets.data(), offsets.size());
  return peer_offsets_[flat.stride] = table;
}

nccl_abi::WindowTable* WindowDirectory::table() const {
  const std::lock_guard lock(mutex_);
  return tables_.empty() ? nullptr : tables_.front();
}

std::size_t WindowDirectory::gpu_bytes() const {
  const std::lock_guard lock(mutex_);
  std::size_t bytes = 0;
  for (const std::unique_ptr<Memory>& page : pages_) bytes += page->gpu_bytes();
  return bytes;
}

}  // namespace tutti
