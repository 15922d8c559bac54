#include "machine.hpp"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iomanip>

namespace sim {
namespace {

Machine read_machine() {
  const char* const folder = std::getenv("SIM_MACHINE");
  if (folder == nullptr) fail("there is no machine. Start the program with tests/sim/machine.py");
  Machine read{.folder = folder};
  std::ifstream file(read.folder + "/machine");
  std::size_t defects = 0, gpus = 0;
  file >> read.driver_version >> read.has_nvswitch >> defects >> gpus;
  for (std::string defect; read.defects.size() < defects && file >> defect;) read.defects.insert(defect);
  read.gpus.assign(gpus, {.nvlinks_to = std::vector<int>(gpus), .peer_access = std::vector<int>(gpus)});
  for (Gpu& gpu : read.gpus) {
    file >> gpu.bus_id >> std::quoted(gpu.model) >> gpu.architecture >> gpu.multiprocessors >> gpu.nvlinks >>
        gpu.is_mig_instance >> gpu.host >> gpu.domain;
    for (std::size_t peer = 0; peer < gpus; ++peer) file >> gpu.nvlinks_to[peer] >> gpu.peer_access[peer];
  }
  if (!file) fail("cannot read " + read.folder + "/machine");
  return read;
}

}  // namespace

const Machine& machine() {
  static const Machine* const read = new Machine(read_machine());
  return *read;
}

void fail(const std::string& reason) {
  std::fprintf(stderr, "stand-in driver: %s\n", reason.c_str());
  std::abort();
}

}  // namespace sim
