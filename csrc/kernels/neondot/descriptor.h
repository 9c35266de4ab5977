// Armv8.2 with the dot product. The rates are estimates for Cortex-A76.
#pragma once

#include "kernels/family.h"

namespace tidl::neondot {

inline constexpr Family kFamily{
    .name = "neondot",
    .lanes = 4,
    .tile = {.rows = 12, .columns = 32},
    .packing = {.panel = 16, .centre = 128, .byte_planes = true, .bands = {.bytes = 5}},
    .rates = {.bytes = {27, 27, 27},
              .unbounded_bytes = 27,
              .shorts = 3.8,
              .carrying = 3.6,
              .winograd = 0,
              .depthwise = 3.4,
              .depthwise_bytes = 10,
              .floats = 7,
              .float_depthwise = 2,
              .weight_bytes = 6,
              .winograd_transform = 30,
              .element = 0.8,
              .curve = 2,
              .wide_store = 0.6,
              .wide_load = 0.1},
};

}  // namespace tidl::neondot
