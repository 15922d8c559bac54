#include "backend/host_memory.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/immortal.hpp"

namespace tutti {
namespace {

constexpr int kReservation = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

std::size_t whole_pages(std::size_t bytes) {
  const std::size_t page = host_page_bytes();
  return (std::max<std::size_t>(bytes, 1) + page - 1) / page * page;
}

Descriptor create_file(std::size_t bytes) {
  Descriptor file(memfd_create("tutti", MFD_CLOEXEC));
  if (!file || ftruncate(file.get(), static_cast<off_t>(whole_pages(bytes))) != 0)
    fail_errno("cannot create {} bytes of shared host memory", bytes);
  return file;
}

std::shared_ptr<std::byte> map_anew(const Descriptor& file, std::size_t bytes) {
  void* const address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED) fail_errno("cannot map {} bytes of shared host memory", bytes);
  return {static_cast<std::byte*>(address), [bytes](std::byte* data) { munmap(data, bytes); }};
}

/// ThreadSanitizer matches accesses by address, so it sees two ranks race only if they use the same mapping.
std::shared_ptr<std::byte> map_file(const Descriptor& file, std::size_t bytes) {
#ifdef __SANITIZE_THREAD__
  struct Mappings {
    std::mutex mutex;
    std::map<ino_t, std::weak_ptr<std::byte>> by_file;
  };
  struct stat status {};
  fstat(file.get(), &status);
  auto& all = immortal<Mappings>();
  const std::lock_guard lock(all.mutex);
  std::shared_ptr<std::byte> mapping = all.by_file[status.st_ino].lock();
  if (!mapping) all.by_file[status.st_ino] = mapping = map_anew(file, bytes);
  return mapping;
#else
  return map_anew(file, bytes);
#endif
}

}  // namespace

HostMemory::HostMemory(std::size_t bytes)
    : file_(create_file(bytes)), size_(whole_pages(bytes)), data_(map_file(file_, size_)) {}

HostMemory::HostMemory(const Descriptor& shared, std::size_t bytes) : size_(bytes), data_(map_file(shared, size_)) {}

void HostMemory::release() {
  if (is_owner() && madvise(data(), size_, MADV_REMOVE) != 0) std::fill_n(data(), size_, std::byte{});
}

std::size_t host_page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

HostAddressRange::HostAddressRange(std::size_t bytes)
    : size_(bytes), data_(static_cast<std::byte*>(mmap(nullptr, bytes, PROT_NONE, kReservation, -1, 0))) {
  if (data_ == MAP_FAILED) fail_errno("cannot reserve {} bytes of addresses", bytes);
}

HostAddressRange::~HostAddressRange() { munmap(data_, size_); }

void HostAddressRange::map(std::size_t offset, std::size_t bytes, const MemoryHandle& shared) {
  const int file = std::get<Descriptor>(shared).get();
  if (mmap(data_ + offset, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)
    fail_errno("cannot map {} bytes of shared host memory", bytes);
}

void HostAddressRange::unmap(std::size_t offset, std::size_t bytes) noexcept {
  static_cast<void>(mmap(data_ + offset, bytes, PROT_NONE, kReservation | MAP_FIXED, -1, 0));
}

}  // namespace tutti
