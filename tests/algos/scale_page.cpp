// Prints docs/scale.md.
#include <cstdio>

#include "base/text.hpp"
#include "scale_model.hpp"

namespace {

constexpr const char* kIntroduction = R"(# Scale

<!-- Generated: build/tests/algos/scale-page > docs/scale.md -->

**This table is a model, not a measurement.** It comes from running the library's own planner for every rank of a
1 GiB all-reduce, which goes by [`multitree`](architecture.md#large-messages), with default settings, 8 GPUs a host and one
network adapter for each GPU. It says nothing of time or of congestion. Each figure is the worst that any rank has.

| Ranks | Hosts | Connections | Steps | GPU memory (MiB) | Network buffers (MiB) | Adapter load | Message (KiB) | Messages for 50 GB/s |
|--:|--:|--:|--:|--:|--:|--:|--:|--:|
)";

constexpr const char* kNotes = R"(
- **Connections** are the ranks on other hosts that a rank exchanges data with. Sends, receives, all-to-all, gather and
  scatter add one for each peer that they reach, up to `TUTTI_MAX_NET_PEERS`.
- **Steps** are the exchanges, one after another, that each tile of the message goes through.
- **Network buffers** are in GPU memory with GPUDirect, and otherwise in pinned host memory. [Sends and
  receives](network.md#sends-and-receives) add theirs when they are first used.
- **Adapter load** is the bytes that a rank sends to other hosts, divided by the least possible on H hosts: 2(H - 1)/H
  times its eighth of the message. Hosts that do not divide into equal cliques raise it.
- **Message** is the mean size of those that a rank sends to other hosts, and the last column is how many of them fill a
  400 Gb/s adapter for a second. The first level above the host carries most of the bytes in the largest messages. No count
  of hosts from 2 to 512 needs more than 500,000.

Ranks form cliques of at most 8, and the cliques form cliques in turn. So 8 times as many hosts add one level: at most 7
connections and 2 steps. At init each rank reads a short record of every other, and its work grows as N log N at most.
)";

double mebibytes(std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

int main() {
  using namespace tutti::test;
  std::string page = kIntroduction;
  for (const int hosts : kHostCounts) {
    const Scale scale = model_all_reduce(hosts);
    page +=
        tutti::text("| {} | {} | {} | {} | {:.1f} | {:.1f} | {:.3f} | {:.0f} | {:.0f},000 |\n", hosts * kRanksAHost,
                    hosts, scale.connections, scale.steps, mebibytes(scale.gpu_bytes), mebibytes(scale.network_bytes),
                    scale.adapter_load, scale.message_bytes / 1024, 50e6 / scale.message_bytes);
  }
  return std::fputs((page + kNotes).c_str(), stdout) < 0 ? 1 : 0;
}
