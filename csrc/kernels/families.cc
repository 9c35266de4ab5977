#include <cstdlib>
#include <string>

#include "base/error.h"
#include "kernels/kernels.h"

#define TIDL_DECLARE_TABLES(family) \
  namespace family {                \
  extern const ConvKernels kConv;   \
  extern const MathKernels kMath;   \
  extern const MoveKernels kMove;   \
  extern const RowKernels kRow;     \
  }

namespace tidl {

TIDL_DECLARE_TABLES(scalar)
TIDL_DECLARE_TABLES(avx2)

namespace {

std::vector<Kernels> detect() {
  std::vector<Kernels> families{{"scalar", scalar::kConv, scalar::kMath, scalar::kMove, scalar::kRow}};
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    families.push_back({"avx2", avx2::kConv, avx2::kMath, avx2::kMove, avx2::kRow});
  }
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
