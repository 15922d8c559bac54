// Moves rows with the same instructions as the collectives. See probe.hpp.
#pragma once
#include <tutti/row.hpp>

#include "backend/kernel.hpp"

namespace tutti {

struct ProbeKernel {
  static constexpr int kMostMoves = 64;

  struct Move {
    std::byte* to;
    const std::byte* from;
  };
  struct Arguments {
    int count;
    Move moves[kMostMoves];
  };

  TUTTI_HD static void run(const Grid& /*grid*/, const Arguments& arguments) {
    for (int i = Block::warp(); i < arguments.count; i += Block::warps()) {
      Row row;
      PlainRows::read(row, arguments.moves[i].from);
      PlainRows::write(arguments.moves[i].to, row);
    }
  }
};

extern const Module probe_module;
extern const KernelVariant probe_kernel[];

}  // namespace tutti
