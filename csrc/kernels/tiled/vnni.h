// The products of both VNNI families. One instruction multiplies a step and adds it to 32-bit sums, so the weights need
// no bound. Its wrapping form is used, whose result does not depend on the order of the steps.
#pragma once

#include "kernels/tiled/product.h"

namespace tidl::TIDL_FAMILY {

template <I32 (*kDot)(I32, I32, I32)>
struct VnniSteps {
  // Two pipes with a latency of four or five need ten sums in flight, and each row takes a general register.
  static constexpr int kRows = 6;
  static constexpr bool kCorrected = false;

  template <class Tile>
  [[gnu::always_inline]] static void add(Operands<Tile::kRows>& operands, int64_t at, int steps, Tile& tile) {
    const int64_t end = at + 4 * int64_t{steps};
    do {
      I32 weights[Tile::kVectors];
      TIDL_EACH(v, Tile::kVectors) weights[v] = load(operands.vector(v));
      TIDL_EACH(r, Tile::kRows) {
        int32_t step;
        __builtin_memcpy(&step, operands.rows[r] + at, sizeof step);
        TIDL_EACH(v, Tile::kVectors) tile.sums[r][v] = kDot(tile.sums[r][v], splat(step), weights[v]);
      }
      operands.weights += kStepBytes;
    } while ((at += 4) != end);
  }
};

inline void use_vnni_products(ConvKernels& table) {
  table.needs_depth = false;
  table.product_u8 = multiply<VnniSteps<dot_bytes>>;
  table.product_i16 = multiply_any_width<VnniSteps<dot_shorts>>;
}

}  // namespace tidl::TIDL_FAMILY
