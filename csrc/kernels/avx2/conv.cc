#include "kernels/portable/conv.h"

namespace tidl::avx2 {

extern const ConvKernels kConv;
constinit const ConvKernels kConv = with_kernels({.needs_depth = true});

}  // namespace tidl::avx2
