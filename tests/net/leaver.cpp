// leaver NET [ADAPTERS]: prints a unique id, joins as rank 1 of 2, and exits the moment that its last put is flushed.
// The first signal shows that the link is up; SIGUSR1 tells it to go on.
#include <unistd.h>

#include <csignal>

#include "peer.hpp"

int main(int argc, char** argv) {
  using namespace tutti;
  constexpr std::size_t kBytes = 256 << 10;
  sigset_t go;
  sigemptyset(&go);
  sigaddset(&go, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &go, nullptr);
  alarm(120);

  if (argc < 2) return 2;
  Peer::Plan plan{argc > 2 ? verbs_settings(argv[2]) : tcp_settings()};
  plan.settings.net = argv[1];
  if (plan.settings.net == "Plugin") plan.settings.net_plugin = "v12";
  const ncclUniqueId id = open_rendezvous(plan.settings);
  if (write(STDOUT_FILENO, &id, sizeof id) != sizeof id) return 1;
  Peer self(id, 1, 2, plan);
  const RouteId route = self.route_to(0);
  self.push({.route = route, .signal = 0, .value = 1});

  int signal = 0;
  sigwait(&go, &signal);
  fill(self.outbox(), kBytes, 2);
  _exit(self.flush(self.push({.route = route, .bytes = kBytes, .signal = 0, .value = 2})) ? 0 : 1);
}
