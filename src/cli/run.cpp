// tutti run
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "backend/device.hpp"
#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "cli/library.hpp"
#include "cli/mps.hpp"
#include "cli/output.hpp"

namespace tutti::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSeparators = " :";  // Of LD_PRELOAD, which has no way to escape them.

constexpr const char* kNeverReached = "the program made no call into Tutti to set up a communicator";
constexpr const char* kLikelyReasons = R"(Likely reasons:
  - it ended before it needed one, or uses another backend, such as gloo or MPI
  - it has NCCL linked statically, or opens it by its full path and calls it through dlsym
  - something cleared LD_PRELOAD on the way, as sudo, containers and `srun --export=NONE` do
  - all of its ranks ran on other hosts, where NCCL_DEBUG=VERSION shows whether Tutti took over)";

class ScratchFolder {
 public:
  ScratchFolder() {
    // MPS keeps sockets here, whose paths must be short.
    const std::string chosen = std::getenv("TMPDIR") != nullptr ? std::getenv("TMPDIR") : "";
    const bool suits = chosen.starts_with('/') && chosen.size() < 48 && access(chosen.c_str(), W_OK) == 0 &&
                       chosen.find_first_of(kSeparators) == std::string::npos;
    path_ = (suits ? chosen : "/tmp") + "/tutti-XXXXXX";
    if (mkdtemp(path_.data()) == nullptr) fail_errno("cannot make the folder {}; set TMPDIR", quote(path_));
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// Ours goes last: a sanitizer must be first, and a profiler that wraps NCCL's functions must be in front of them.
std::string preload(const ScratchFolder& scratch) {
  std::string library = library_path();
  if (library.find_first_of(kSeparators) != std::string::npos) {
    const std::string link = scratch.path() + "/libnccl.so.2";
    fs::create_symlink(std::exchange(library, link), link);
  }
  const char* const earlier = std::getenv("LD_PRELOAD");
  return earlier != nullptr && *earlier != '\0' ? text("{}:{}", earlier, library) : library;
}

/// Open MPI alone among launchers gives ranks on other hosts only the variables that it is asked to.
bool needs_export_flag(const std::string& program) {
  const std::optional<std::string> found = find_program(program);
  if (!found || std::getenv("OMPI_MCA_mca_base_env_list") != nullptr) return false;  // It refuses both at once.
  const fs::path real = fs::canonical(*found);
  return real.filename() == "orterun" || (real.stem() == "mpirun" && exists(real.parent_path() / "ompi_info"));
}

std::string master_port() {
  if (const char* const chosen = std::getenv("MASTER_PORT"); chosen != nullptr && *chosen != '\0') return chosen;
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET};  // Any interface, as the program will bind it. We never listen.
  socklen_t size = sizeof address;
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  if (!probe || bind(probe.get(), generic, size) != 0 || getsockname(probe.get(), generic, &size) != 0)
    fail_errno("cannot find a free port; set MASTER_PORT");
  return std::to_string(ntohs(address.sin_port));
}

void add_ranks(Job& job, Command command, int ranks, bool on_one_gpu) {
  const MemoryFile no_input;
  command.own_session = true;
  command.variables.insert({{"WORLD_SIZE", std::to_string(ranks)},
                            {"LOCAL_WORLD_SIZE", std::to_string(ranks)},
                            {"MASTER_ADDR", "127.0.0.1"},
                            {"MASTER_PORT", master_port()}});
  for (int rank = 0; rank < ranks; ++rank) {
    command.variables["RANK"] = std::to_string(rank);
    command.variables["LOCAL_RANK"] = std::to_string(on_one_gpu ? 0 : rank);  // Programs pick their GPU by it.
    job.add(command);
    command.input = no_input.descriptor();
  }
}

/// Returns whether there is a GPU to share.
bool share_gpu(std::optional<PrivateMps>& mps, const ScratchFolder& scratch) {
  if (mps_is_running()) return true;
  if (find_program(kMpsControl)) {
    mps.emplace(scratch.path());
    return true;
  }
  if (has_gpu_driver())
    fail(ncclSystemError, "--share-gpu needs {}, which comes with NVIDIA's driver, on the PATH", kMpsControl);
  complain("there is no GPU to share, so the ranks will use the host backend");
  return false;
}

/// Returns the job's end as waitpid would give it, once everything is cleaned up.
int supervise(const RunOptions& options) {
  const HeldSignals signals;
  const ScratchFolder scratch;
  std::optional<PrivateMps> mps;
  Job job(signals);  // It ends before MPS, which does not quit while it has clients.
  const bool on_one_gpu = options.share_gpu && share_gpu(mps, scratch);

  const std::string mark = scratch.path() + "/reached";
  Command command{options.command, {{"LD_PRELOAD", preload(scratch)}, {"TUTTI_RUN_MARK", mark}}};
  if (mps) command.variables.insert(mps->variables().begin(), mps->variables().end());
  if (needs_export_flag(command.words[0])) command.words.insert(command.words.begin() + 1, {"-x", "LD_PRELOAD"});
  if (options.ranks > 0)
    add_ranks(job, command, options.ranks, on_one_gpu);
  else
    job.add(command);

  const int end = job.wait();
  // The message of a program that failed matters more than ours.
  if (!fs::exists(mark) && !WIFSIGNALED(end))
    complain(text("{}. {}", kNeverReached, end == 0 ? kLikelyReasons : "It may have failed before that"));
  return end;
}

}  // namespace

int run(const RunOptions& options) {
  const int end = supervise(options);
  // A shell leaves a loop at Ctrl-C only if the signal itself ended its child.
  if (WIFSIGNALED(end) && WTERMSIG(end) == SIGINT) {
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    std::raise(SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, nullptr);
  }
  return exit_status(end);
}

}  // namespace tutti::cli
