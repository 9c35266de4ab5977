// AVX-VNNI. The rates are estimates for Alder Lake.
#pragma once

#include "kernels/family.h"

namespace tidl::avxvnni {

inline constexpr Family kFamily{
    .name = "avxvnni",
    .lanes = 8,
    .tile = {.rows = 12, .columns = 32},
    .packing = {.panel = 16, .bands = {.pairs = 3, .bytes = 5}},
    .rates = {.bytes = {56, 56, 56},
              .unbounded_bytes = 56,
              .shorts = 28,
              .carrying = 23,
              .winograd = 28,
              .depthwise = 13,
              .depthwise_bytes = 19,
              .floats = 10,
              .float_depthwise = 3,
              .weight_bytes = 10,
              .winograd_transform = 10,
              .element = 0.3,
              .curve = 0.6,
              .wide_store = 0.35,
              .wide_load = 0.05},
};

}  // namespace tidl::avxvnni
