// AVX-512 with VNNI. The dense rates were timed on Zen 4, and the others in proportion to them on Zen 5.
#pragma once

#include "kernels/family.h"

namespace tidl::avx512vnni {

inline constexpr Family kFamily{
    .name = "avx512vnni",
    .lanes = 16,
    .tile = {.rows = 12, .columns = 64},
    .packing = {.panel = 16, .bands = {.pairs = 3, .bytes = 5}},
    .rates = {.bytes = {56, 56, 56},
              .unbounded_bytes = 56,
              .shorts = 28,
              .carrying = 23,
              .winograd = 28,
              .depthwise = 12,
              .depthwise_bytes = 18,
              .floats = 12,
              .float_depthwise = 4,
              .weight_bytes = 10,
              .winograd_transform = 6,
              .element = 0.2,
              .curve = 0.7,
              .wide_store = 0.3,
              .wide_load = 0.04},
};

}  // namespace tidl::avx512vnni
