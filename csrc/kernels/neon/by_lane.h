// Steps for instructions that multiply a vector of weights by one lane of the input. A register holds four steps of a
// row, and `Lanes` says how to load it and how to add one of its steps to a tile.
#pragma once

#include "kernels/tiled/product.h"

namespace tidl::TIDL_FAMILY {

template <class Lanes>
struct StepsByLane {
  static constexpr int kRows = 4;
  static constexpr bool kCorrected = Lanes::kCorrected;

  template <class Tile>
  [[gnu::always_inline]] static void add(Operands<Tile::kRows>& operands, int64_t at, int steps, Tile& tile) {
    for (; steps >= 4; steps -= 4, at += 16) add_register(operands, at, 4, tile);
    if (steps) add_register(operands, at, steps, tile);
  }

 private:
  template <class Tile>
  [[gnu::always_inline]] static void add_register(Operands<Tile::kRows>& operands, int64_t at, int steps, Tile& tile) {
    typename Lanes::Input inputs[Tile::kRows];
    TIDL_EACH(r, Tile::kRows) inputs[r] = Lanes::load_input(operands.rows[r] + at);
    Lanes::template add_step<0>(inputs, operands.weights, tile);
    if (steps > 1) Lanes::template add_step<1>(inputs, operands.weights + kStepBytes, tile);
    if (steps > 2) Lanes::template add_step<2>(inputs, operands.weights + 2 * kStepBytes, tile);
    if (steps > 3) Lanes::template add_step<3>(inputs, operands.weights + 3 * kStepBytes, tile);
    operands.weights += steps * kStepBytes;
  }
};

}  // namespace tidl::TIDL_FAMILY
