#include "comm/trace_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"

namespace tutti {
namespace {

constexpr rlim_t kMaxTraceBytes = rlim_t{1} << 30;
constexpr std::string_view kEnding = "\n]\n";

/// The bytes that are locked. Every process that uses the file shares kInUse, and one at a time holds kWriting.
enum LockedByte { kInUse, kWriting };

bool set_lock(const Descriptor& file, LockedByte byte, short type, int command) {
  struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  while (fcntl(file.get(), command, &range) != 0)
    if (errno != EINTR) return false;
  return true;
}

class WriteLock {
 public:
  explicit WriteLock(const Descriptor& file) : file_(file) {
    if (!set_lock(file, kWriting, F_WRLCK, F_SETLKW)) fail_errno("cannot lock it");
  }
  WriteLock(const WriteLock&) = delete;
  WriteLock& operator=(const WriteLock&) = delete;
  ~WriteLock() { set_lock(file_, kWriting, F_UNLCK, F_SETLK); }

 private:
  const Descriptor& file_;
};

/// To write past `ulimit -f` would kill the client with SIGXFSZ.
rlim_t size_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? std::min(limit.rlim_cur, kMaxTraceBytes) : kMaxTraceBytes;
}

struct OpenFiles {
  std::mutex mutex;
  std::map<std::string, TraceFile> by_path;
};

}  // namespace

TraceFile& TraceFile::open(const std::string& path) {
  auto& files = immortal<OpenFiles>();
  const std::lock_guard lock(files.mutex);
  return files.by_path.try_emplace(path, path).first->second;
}

TraceFile::TraceFile(const std::string& path) : path_(path) {
  try {
    start();
  } catch (const Error&) {
    give_up();
  }
}

void TraceFile::start() {
  file_ = Descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666));
  struct stat status = {};
  if (!file_ || fstat(file_.get(), &status) != 0) fail_errno("cannot open it");
  if (!S_ISREG(status.st_mode)) fail(ncclInvalidArgument, "it is not an ordinary file");
  const WriteLock lock(file_);
  const bool alone = set_lock(file_, kInUse, F_WRLCK, F_SETLK);
  if (alone && ftruncate(file_.get(), 0) != 0) fail_errno("cannot empty it");
  if (!set_lock(file_, kInUse, F_RDLCK, F_SETLK)) fail_errno("cannot lock it");
}

void TraceFile::append(std::string_view events) {
  const std::lock_guard lock(mutex_);
  try {
    if (file_) write(events);
  } catch (const Error&) {
    give_up();
  }
}

void TraceFile::write(std::string_view events) {
  const WriteLock lock(file_);
  const off_t at = std::max<off_t>(0, lseek(file_.get(), 0, SEEK_END) - std::ssize(kEnding));
  const std::string written = text("{}\n{}{}", at == 0 ? '[' : ',', events, kEnding);
  if (at + written.size() > size_limit()) fail(ncclSystemError, "it has reached the limit of {} bytes", size_limit());
  errno = ENOSPC;  // A short write sets none.
  if (pwrite(file_.get(), written.data(), written.size(), at) != std::ssize(written)) fail_errno("cannot write it");
}

void TraceFile::give_up() {
  log::alert(text("TUTTI_TRACE: not tracing to {}: {}", quote(path_), current_error().what()));
  file_ = Descriptor();
}

}  // namespace tutti
