#include "kernels/avx2/conv.h"

namespace tidl::avx2 {

extern const ConvKernels kConv;
constinit const ConvKernels kConv = with_portable_kernels({
    .needs_depth = true,
    .product_u8 = product_u8,
    .product_i16 = product_i16,
    .product_i16_sums = product_i16_sums,
    .drain = drain,
    .pair_u8 = pair_u8,
    .pair_i16 = pair_i16,
    .depthwise = depthwise,
});

}  // namespace tidl::avx2
