#include "kernels/neon/conv.h"

#include "kernels/portable/conv.h"
#include "kernels/tiled/product.h"

namespace tidl::neon {

extern const ConvKernels kConv;
constinit const ConvKernels kConv = with_portable_kernels({
    .product_u8 = product_u8,
    .product_i16 = product_i16,
    .product_i16_sums = product_i16_sums,
    .drain = drain_sums,
    .pair_u8 = pair_u8,
    .pair_i16 = pair_i16,
    .depthwise = depthwise,
    .arrange_u8 = arrange_u8,
    .arrange_i16 = arrange_i16,
});

}  // namespace tidl::neon
