// Runs a command whose ranks use the plugin of the model, and then prints what each received.
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "engine.hpp"
#include "letter.hpp"

namespace tutti::model {
namespace {

using Microseconds = std::chrono::duration<double, std::micro>;

/// Returns the command's exit status.
int serve(int listener, pid_t command, Queues& queues, int fabric_file) {
  constexpr int kPollMilliseconds = 20;
  // Ctrl-C and timeout(1) end the command too. The engine is then stopped in order, which MPS needs.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_IGN);
  int status = 0;
  while (waitpid(command, &status, WNOHANG) == 0) {
    if (pollfd waiting{listener, POLLIN}; poll(&waiting, 1, kPollMilliseconds) <= 0) continue;
    const int rank = accept(listener, nullptr, nullptr);
    if (const Letter asked = Letter::receive(rank); asked.descriptor < 0) {
      Letter{.descriptor = fabric_file}.send(rank);
    } else {
      Letter{.number = give_to_engine(queues, asked.descriptor, asked.number)}.send(rank);
      close(asked.descriptor);
    }
    close(rank);
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

void print(const Totals& totals) {
  std::fprintf(stderr,
               "adapter-model: a rank received %ld messages (%ld bytes) in host memory and %ld (%ld bytes) in GPU "
               "memory. %ld copies were late, by %.1f us on average\n",
               totals.host_messages, totals.host_bytes, totals.gpu_messages, totals.gpu_bytes, totals.late_copies,
               Microseconds(totals.lateness).count() / static_cast<double>(std::max(totals.late_copies, 1L)));
}

int run(double rate, Microseconds delay, char** words) {
  const int file = memfd_create("fabric", MFD_CLOEXEC);
  require(ftruncate(file, sizeof(Fabric)) == 0, "cannot make its shared memory");
  void* const memory = mmap(nullptr, sizeof(Fabric), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  require(memory != MAP_FAILED, "cannot map its shared memory");
  Fabric& fabric = *static_cast<Fabric*>(memory);
  fabric.bytes_a_nanosecond = rate;
  fabric.delay = std::chrono::round<Clock::duration>(delay);

  std::string folder = "/tmp/adapter-model-XXXXXX";
  require(mkdtemp(folder.data()) != nullptr, "cannot make a folder for its socket");
  const UnixAddress address((folder + "/socket").c_str());
  const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  require(bind(listener, address.get(), sizeof address) == 0 && listen(listener, SOMAXCONN) == 0, "cannot listen");

  const auto plugin = std::filesystem::read_symlink("/proc/self/exe").replace_filename("libnccl-net-model.so");
  setenv(kSocketVariable, address.sun_path, 1);
  setenv("NCCL_NET_PLUGIN", plugin.c_str(), 1);
  setenv("NCCL_NET", "Plugin", 1);
  setenv("NCCL_NET_GDR_LEVEL", "SYS", 1);
  pid_t command = 0;
  const bool has_started = posix_spawnp(&command, words[0], nullptr, nullptr, words, environ) == 0;
  const int status = has_started ? serve(listener, command, fabric.queues, file) : 1;
  std::filesystem::remove_all(folder);
  require(has_started, "cannot start the command");
  std::for_each_n(fabric.totals, std::min(fabric.ranks.load(), kMostRanks), print);
  stop_engine(fabric.queues);
  return status;
}

}  // namespace
}  // namespace tutti::model

int main(int count, char** arguments) {
  using namespace tutti::model;
  require(count > 3 && std::atof(arguments[1]) > 0, "usage: adapter-model GB_A_SECOND MICROSECONDS COMMAND...");
  return run(std::atof(arguments[1]), Microseconds(std::atof(arguments[2])), arguments + 3);
}
