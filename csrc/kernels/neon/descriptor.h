// Armv8.0. The rates are estimates for Cortex-A72.
#pragma once

#include "kernels/family.h"

namespace tidl::neon {

inline constexpr Family kFamily{
    .name = "neon",
    .lanes = 4,
    .tile = {.rows = 12, .columns = 32},
    .packing = {.panel = 16, .depth = DepthUse::helps, .centre = 128},
    .rates = {.bytes = {6.5, 7, 7},
              .unbounded_bytes = 6.5,
              .shorts = 3.6,
              .carrying = 3.4,
              .winograd = 3.6,
              .depthwise = 3,
              .depthwise_bytes = 0,
              .floats = 3,
              .float_depthwise = 1.5,
              .weight_bytes = 3,
              .winograd_transform = 50,
              .element = 1.5,
              .curve = 4,
              .wide_store = 1,
              .wide_load = 0.2},
};

}  // namespace tidl::neon
