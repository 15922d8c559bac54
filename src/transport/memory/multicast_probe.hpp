// The check that multicast gives what ordinary loads, sums and stores would. Each member of the team writes its terms,
// then runs the kernel, then looks at what it holds, with a barrier between each two steps.
#pragma once
#include "backend/kernel.hpp"
#include "transport/memory/multimem.hpp"

namespace tutti {

class Device;

/// The memory has a row of terms for each SwitchType, as many rows of sums, and then a row from each member.
struct MulticastProbe {
  static constexpr int kTypes = 3;

  struct Arguments {
    std::byte* own;  ///< Zeroed.
    std::byte* all;  ///< Its multicast address.
    int self;
    int members;
  };

  static constexpr std::size_t bytes(std::size_t members) { return (2 * std::size_t{kTypes} + members) * kRowBytes; }

  static void write_terms(Device& device, const Arguments& arguments);

  TUTTI_HD static void run(const Grid& /*grid*/, const Arguments& arguments) {
    Row rows[kTypes];
    Multimem::fence();
    Multimem::load_sum<SwitchType::F32>(rows[0], row_of(arguments.all, 0), kRowBytes);
    Multimem::load_sum<SwitchType::F16>(rows[1], row_of(arguments.all, 1), kRowBytes);
    Multimem::load_sum<SwitchType::Bf16>(rows[2], row_of(arguments.all, 2), kRowBytes);
    for (int type = 0; type < kTypes; ++type) PlainRows::write(row_of(arguments.own, kTypes + type), rows[type]);
    PlainRows::read(rows[0], arguments.own);
    Multimem::store(row_of(arguments.all, 2 * kTypes + arguments.self), rows[0], kRowBytes);
    Multimem::fence();
  }

  /// Throws unless all is right.
  static void check(Device& device, const Arguments& arguments);

  TUTTI_HD static std::byte* row_of(std::byte* memory, std::ptrdiff_t row) { return memory + row * kRowBytes; }
};

extern const Module multicast_module;
extern const KernelVariant multicast_probe_kernel[];

}  // namespace tutti
