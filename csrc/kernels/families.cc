#include <cstdlib>
#include <string>

#include "base/error.h"
#include "kernels/avx2/descriptor.h"
#include "kernels/avx512vnni/descriptor.h"
#include "kernels/avxvnni/descriptor.h"
#include "kernels/conv.h"
#include "kernels/cpu.h"
#include "kernels/kernels.h"
#include "kernels/neon/descriptor.h"
#include "kernels/neondot/descriptor.h"
#include "kernels/neoni8mm/descriptor.h"
#include "kernels/scalar/descriptor.h"

// A family that has a vec.h defines all four tables, and any other only `refine`. Its code must not run on other CPUs,
// not even to fill a table.
#define TIDL_DECLARE_FAMILY(family) \
  namespace family {                \
  extern const ConvKernels kConv;   \
  extern const MathKernels kMath;   \
  extern const MoveKernels kMove;   \
  extern const RowKernels kRow;     \
  void refine(ConvKernels& table);  \
  }
#define TIDL_WHOLE(family) \
  Kernels { family::kFamily, family::kConv, family::kMath, family::kMove, family::kRow }

namespace tidl {

TIDL_DECLARE_FAMILY(scalar)
TIDL_DECLARE_FAMILY(avx2)
TIDL_DECLARE_FAMILY(avxvnni)
TIDL_DECLARE_FAMILY(avx512vnni)
TIDL_DECLARE_FAMILY(neon)
TIDL_DECLARE_FAMILY(neondot)
TIDL_DECLARE_FAMILY(neoni8mm)

namespace {

constexpr const Family* kFamilies[] = {&scalar::kFamily, &avx2::kFamily,    &avxvnni::kFamily, &avx512vnni::kFamily,
                                       &neon::kFamily,   &neondot::kFamily, &neoni8mm::kFamily};

// A family that differs from `base` only in some convolution kernels.
template <void (*kRefine)(ConvKernels&)>
[[maybe_unused]] Kernels refined(const Family& family, const Kernels& base) {
  static ConvKernels conv = base.conv;
  kRefine(conv);
  return {family, conv, base.math, base.move, base.row};
}

std::vector<Kernels> detect() {
  [[maybe_unused]] const CpuFeatures cpu = cpu_features();
  std::vector<Kernels> found{TIDL_WHOLE(scalar)};
#if defined(__x86_64__)
  if (cpu.avx2) found.push_back(TIDL_WHOLE(avx2));
#ifndef TIDL_WITHOUT_VNNI
  if (cpu.avx_vnni) found.push_back(refined<avxvnni::refine>(avxvnni::kFamily, TIDL_WHOLE(avx2)));
  if (cpu.avx512_vnni) found.push_back(TIDL_WHOLE(avx512vnni));
#endif
#elif defined(__aarch64__)
  if (cpu.neon) found.push_back(TIDL_WHOLE(neon));
  if (cpu.neon_dot) found.push_back(refined<neondot::refine>(neondot::kFamily, found.back()));
  if (cpu.neon_i8mm) found.push_back(refined<neoni8mm::refine>(neoni8mm::kFamily, found.back()));
#endif
  return found;
}

}  // namespace

std::span<const Family* const> known_families() { return kFamilies; }

const std::vector<Kernels>& available_kernels() {
  static const std::vector<Kernels> families = detect();
  return families;
}

const Kernels& select_kernels(std::string_view name) {
  if (const char* forced = std::getenv("TIDL_EP_ISA"); name.empty() && forced) name = forced;
  if (name.empty()) return available_kernels().back();
  std::string choices;
  for (const Kernels& kernels : available_kernels()) {
    if (kernels.family.name == name) return kernels;
    choices.append(choices.empty() ? "" : ", ").append(kernels.family.name);
  }
  fail("the kernel family '", name,
       "' is unknown or not available on this CPU. Unset TIDL_EP_ISA or choose from: ", choices);
}

}  // namespace tidl
