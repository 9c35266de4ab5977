#include "kernels/neon/conv.h"

namespace tidl::neon {

extern const ConvKernels kConv;
constinit const ConvKernels kConv = with_kernels({
    .needs_depth = true,
    .takes_depth_0 = true,
    .arrange_u8 = arrange_u8,
    .arrange_i16 = arrange_i16,
});

}  // namespace tidl::neon
