#include "kernels/portable/conv.h"

#include "kernels/avx2/depthwise_band.h"

namespace tidl::avx2 {

extern const ConvKernels kConv;
constinit const ConvKernels kConv = with_kernels({.needs_depth = true, .depthwise_band = depthwise_band});

}  // namespace tidl::avx2
