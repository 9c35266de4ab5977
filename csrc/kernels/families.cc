#include <cstdlib>
#include <string>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "base/error.h"
#include "kernels/conv.h"
#include "kernels/kernels.h"

#define TIDL_DECLARE_TABLES(family) \
  namespace family {                \
  extern const ConvKernels kConv;   \
  extern const MathKernels kMath;   \
  extern const MoveKernels kMove;   \
  extern const RowKernels kRow;     \
  }

// A family that differs from another only in some convolution kernels. Its code must not run on other CPUs, not even to
// fill a table.
#define TIDL_DECLARE_REFINEMENT(family) \
  namespace family {                    \
  void refine(ConvKernels& table);      \
  }

namespace tidl {

TIDL_DECLARE_TABLES(scalar)
TIDL_DECLARE_TABLES(avx2)
TIDL_DECLARE_TABLES(neon)
TIDL_DECLARE_REFINEMENT(avxvnni)
TIDL_DECLARE_REFINEMENT(avx512vnni)
TIDL_DECLARE_REFINEMENT(neondot)

namespace {

template <void (*kRefine)(ConvKernels&)>
[[maybe_unused]] Kernels refined(std::string_view name, const Kernels& base) {
  static ConvKernels conv = base.conv;
  kRefine(conv);
  return {name, conv, base.math, base.move, base.row};
}

#if defined(TIDL_EMULATE_VNNI)
bool has_avx_vnni() { return true; }
bool has_avx512_vnni() { return true; }
#elif defined(__x86_64__)
bool has_avx_vnni() {
  unsigned eax = 0, unused = 0;
  return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) && (eax & bit_AVXVNNI);
}
bool has_avx512_vnni() { return __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw"); }
#endif

std::vector<Kernels> detect() {
  std::vector<Kernels> families{{"scalar", scalar::kConv, scalar::kMath, scalar::kMove, scalar::kRow}};
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const Kernels base{"avx2", avx2::kConv, avx2::kMath, avx2::kMove, avx2::kRow};
    families.push_back(base);
    if (has_avx_vnni()) families.push_back(refined<avxvnni::refine>("avxvnni", base));
    if (has_avx512_vnni()) families.push_back(refined<avx512vnni::refine>("avx512vnni", base));
  }
#elif defined(__aarch64__)
  const Kernels base{"neon", neon::kConv, neon::kMath, neon::kMove, neon::kRow};
  families.push_back(base);
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) families.push_back(refined<neondot::refine>("neondot", base));
#endif
  return families;
}

}  // namespace

const std::vector<Kernels>& available_kernels() {
  static const std::vector<Kernels> families = detect();
  return families;
}

const Kernels& select_kernels(std::string_view name) {
  if (const char* forced = std::getenv("TIDL_EP_ISA"); name.empty() && forced) name = forced;
  if (name.empty()) return available_kernels().back();
  std::string choices;
  for (const Kernels& family : available_kernels()) {
    if (family.name == name) return family;
    choices.append(choices.empty() ? "" : ", ").append(family.name);
  }
  fail("the kernel family '", name,
       "' is unknown or not available on this CPU. Unset TIDL_EP_ISA or choose from: ", choices);
}

}  // namespace tidl
