// AVX2 and FMA. The rates were timed on Zen 3.
#pragma once

#include "kernels/family.h"

namespace tidl::avx2 {

inline constexpr Family kFamily{
    .name = "avx2",
    .lanes = 8,
    .tile = {.rows = 12, .columns = 32},
    .packing = {.panel = 16, .depth = DepthUse::needed, .bands = {.pairs = 3}},
    .rates = {.bytes = {28, 35, 39},
              .unbounded_bytes = 22,
              .shorts = 22,
              .carrying = 18,
              .winograd = 24,
              .depthwise = 10,
              .depthwise_bytes = 0,
              .floats = 10,
              .float_depthwise = 3,
              .weight_bytes = 10,
              .winograd_transform = 10,
              .element = 0.3,
              .curve = 0.6,
              .wide_store = 0.35,
              .wide_load = 0.05},
};

}  // namespace tidl::avx2
