// PTX's multimem instructions, on rows at a multicast address. The NVSwitch carries them out, so there is no form for
// the CPU, and no plan uses them where they are absent.
#pragma once
#include <tutti/row.hpp>

#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1202
#define TUTTI_MULTIMEM(...) asm volatile(__VA_ARGS__)
#elif defined(__CUDA_ARCH__)
#define TUTTI_MULTIMEM(...) __trap()
#else
#define TUTTI_MULTIMEM(...) __builtin_trap()
#endif

#define TUTTI_LOAD_SUM(type)                                                                  \
  TUTTI_MULTIMEM("multimem.ld_reduce.relaxed.sys.global.add" type " {%0, %1, %2, %3}, [%4];"  \
                 : "=r"(row.word[0]), "=r"(row.word[1]), "=r"(row.word[2]), "=r"(row.word[3]) \
                 : "l"(at + PlainRows::share_offset())                                        \
                 : "memory")

namespace tutti {

/// What the switch can add. It keeps the sum in fp32, and rounds once.
enum class SwitchType : std::uint8_t { F32, F16, Bf16 };

/// Addresses are multiples of 16. Of a row, only the 16-byte words that start within `bytes` are touched.
struct Multimem {
  static constexpr int kAlignment = 16;

  /// The sum of all members' rows, in an order that the switch picks.
  template <SwitchType kType>
  TUTTI_HD static void load_sum([[maybe_unused]] Row& row, [[maybe_unused]] const std::byte* at, int bytes) {
    if (PlainRows::share_offset() >= bytes) return;
    if constexpr (kType == SwitchType::F32) TUTTI_LOAD_SUM(".v4.f32");
    if constexpr (kType == SwitchType::F16) TUTTI_LOAD_SUM(".acc::f32.v4.f16x2");
    if constexpr (kType == SwitchType::Bf16) TUTTI_LOAD_SUM(".acc::f32.v4.bf16x2");
  }

  /// To all members, this one included. It changes no bit, whatever the row holds.
  TUTTI_HD static void store([[maybe_unused]] std::byte* at, [[maybe_unused]] const Row& row, int bytes) {
    if (PlainRows::share_offset() >= bytes) return;
    TUTTI_MULTIMEM(
        "multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(at + PlainRows::share_offset()),
        "r"(row.word[0]), "r"(row.word[1]), "r"(row.word[2]), "r"(row.word[3])
        : "memory");
  }

  /// A multicast address and an ordinary one are aliases. Release and acquire order two accesses through them only if
  /// this lies somewhere on the chain from the one to the other.
  TUTTI_HD static void fence() { TUTTI_MULTIMEM("fence.proxy.alias;" ::: "memory"); }
};

}  // namespace tutti

#undef TUTTI_LOAD_SUM
#undef TUTTI_MULTIMEM
