#include "kernels/conv.h"

#include "vec.h"

namespace tidl::TIDL_FAMILY {

extern const ConvKernels kConv;
const ConvKernels kConv{};

}  // namespace tidl::TIDL_FAMILY
