#include "kernels/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace tidl {

#if defined(__x86_64__)
namespace {

struct Leaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;  // They stay 0 if the CPU lacks the leaf.

  Leaf(unsigned leaf, unsigned subleaf) { __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx); }
};

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The registers that the operating system saves, as bits of XCR0.
constexpr unsigned kYmmState = 0x06, kZmmState = 0xe6;

unsigned saved_state() {
  unsigned low, high;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

}  // namespace

// GCC's __builtin_cpu_supports reports nothing for vendors that it does not know, such as Hygon and Zhaoxin.
CpuFeatures cpu_features() {
  const Leaf basic(1, 0), extended(7, 0), further(7, 1);
  if (!has_all(basic.ecx, bit_OSXSAVE | bit_AVX | bit_FMA) || !has_all(extended.ebx, bit_AVX2)) return {};
  const unsigned state = saved_state();
  if (!has_all(state, kYmmState)) return {};
#if defined(TIDL_EMULATE_VNNI)
  return {.avx2 = true, .avx_vnni = true, .avx512_vnni = true};
#endif
  constexpr unsigned kAvx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
  return {.avx2 = true,
          .avx_vnni = extended.eax >= 1 && has_all(further.eax, bit_AVXVNNI),
          .avx512_vnni =
              has_all(state, kZmmState) && has_all(extended.ebx, kAvx512) && has_all(extended.ecx, bit_AVX512VNNI)};
}
#elif defined(__aarch64__)
CpuFeatures cpu_features() {
  constexpr unsigned long kI8mm = 1 << 13;  // HWCAP2_I8MM, which older C libraries do not name.
  const bool dot = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
  return {.neon = true, .neon_dot = dot, .neon_i8mm = dot && (getauxval(AT_HWCAP2) & kI8mm)};
}
#else
CpuFeatures cpu_features() { return {}; }
#endif

}  // namespace tidl
