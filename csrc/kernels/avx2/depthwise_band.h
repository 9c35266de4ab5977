#pragma once

#include "kernels/conv.h"

namespace tidl::avx2 {

void depthwise_band(const DepthwiseBand& band, const Sink& upper, const Sink& lower);

}  // namespace tidl::avx2
