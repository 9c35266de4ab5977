// Words for instructions that multiply a vector of weights by one lane of the input. A register holds four words of a
// row, and `Lanes` says how to load it and how to add one of its words to a tile.
#pragma once

#include "kernels/tiled/product.h"

namespace tidl::TIDL_FAMILY {

template <class Lanes>
struct WordsByLane {
  static constexpr int rows(int) { return 4; }

  template <class Cursor, class Tile>
  [[gnu::always_inline]] static void add(Cursor& cursor, int words, Tile& tile) {
    for (; words >= 4; words -= 4) add_register(cursor, 4, tile);
    if (words) add_register(cursor, words, tile);
  }

 private:
  template <class Cursor, class Tile>
  [[gnu::always_inline]] static void add_register(Cursor& cursor, int words, Tile& tile) {
    typename Lanes::Input inputs[Tile::kRows];
    TIDL_EACH(r, Tile::kRows) inputs[r] = Lanes::load_input(cursor.row(r));
    Lanes::template add_word<0>(inputs, cursor.weight_word(0, 0), tile);
    if (words > 1) Lanes::template add_word<1>(inputs, cursor.weight_word(0, 1), tile);
    if (words > 2) Lanes::template add_word<2>(inputs, cursor.weight_word(0, 2), tile);
    if (words > 3) Lanes::template add_word<3>(inputs, cursor.weight_word(0, 3), tile);
    cursor.advance(words);
  }
};

}  // namespace tidl::TIDL_FAMILY
