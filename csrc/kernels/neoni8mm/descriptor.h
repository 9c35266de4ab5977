// Armv8.6 with the 8-bit matrix product. The rates are estimates for Neoverse N2.
#pragma once

#include "kernels/family.h"

namespace tidl::neoni8mm {

inline constexpr Family kFamily{
    .name = "neoni8mm",
    .lanes = 4,
    .tile = {.rows = 12, .columns = 32},
    .packing = {.panel = 16, .word_unit = 2, .byte_planes = true, .bands = {.bytes = 5}},
    .rates = {.bytes = {50, 50, 50},
              .unbounded_bytes = 50,
              .shorts = 3.8,
              .carrying = 3.6,
              .winograd = 0,
              .depthwise = 3.4,
              .depthwise_bytes = 10,
              .floats = 7,
              .float_depthwise = 2,
              .weight_bytes = 8,
              .winograd_transform = 30,
              .element = 0.8,
              .curve = 2,
              .wide_store = 0.6,
              .wide_load = 0.1},
};

}  // namespace tidl::neoni8mm
