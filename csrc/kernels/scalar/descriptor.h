// Plain C++, for any CPU. Its rates are rough.
#pragma once

#include "kernels/family.h"

namespace tidl::scalar {

inline constexpr Family kFamily{
    .name = "scalar",
    .lanes = 1,
    .tile = {.rows = 12, .columns = 32},
    .packing = {.panel = 16},
    .rates = {.bytes = {2, 2, 2},
              .unbounded_bytes = 2,
              .shorts = 2,
              .carrying = 2,
              .winograd = 0,
              .depthwise = 1,
              .depthwise_bytes = 0,
              .floats = 0.2,
              .float_depthwise = 0.2,
              .weight_bytes = 4,
              .winograd_transform = 100,
              .element = 12,
              .curve = 40,
              .wide_store = 6,
              .wide_load = 1},
};

}  // namespace tidl::scalar
