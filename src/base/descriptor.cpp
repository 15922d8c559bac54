#include "base/descriptor.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <set>

#include "base/error.hpp"
#include "base/immortal.hpp"

namespace tutti {
namespace {

class OpenDescriptors {
 public:
  OpenDescriptors() {
    pthread_atfork([] { immortal<OpenDescriptors>().mutex_.lock(); },
                   [] { immortal<OpenDescriptors>().mutex_.unlock(); },
                   [] { immortal<OpenDescriptors>().disown_in_child(); });
  }

  void add(int number) {
    const std::lock_guard lock(mutex_);
    numbers_.insert(number);
  }

  void close(int number) {
    const std::lock_guard lock(mutex_);
    numbers_.erase(number);
    ::close(number);
  }

 private:
  /// The numbers stay taken, by /dev/null, so that the child's copies of their owners cannot close a stranger's file.
  void disown_in_child() {
    const int placeholder = open("/dev/null", O_RDONLY | O_CLOEXEC);
    for (const int number : numbers_) dup3(placeholder, number, O_CLOEXEC);
    ::close(placeholder);
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::set<int> numbers_;
};

}  // namespace

Descriptor::Descriptor(int number) : number_(number) {
  if (number_ >= 0) immortal<OpenDescriptors>().add(number_);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) immortal<OpenDescriptors>().close(number_);
}

Descriptor Descriptor::duplicate() const {
  Descriptor copy(fcntl(number_, F_DUPFD_CLOEXEC, 0));
  if (!copy) fail_errno("cannot duplicate a file descriptor");
  return copy;
}

}  // namespace tutti
