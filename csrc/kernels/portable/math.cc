#include "kernels/math.h"

#include "vec.h"

namespace tidl::TIDL_FAMILY {

extern const MathKernels kMath;
const MathKernels kMath{};

}  // namespace tidl::TIDL_FAMILY
