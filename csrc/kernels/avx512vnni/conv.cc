#include "kernels/portable/conv.h"

#include "kernels/x86/vnni.h"

namespace tidl::avx512vnni {
namespace {

// A tile one vector wide would load an input for each multiplication, and have too few sums in flight. So it takes two
// words at once, side by side for half of the columns in each of two vectors.
template <I32 (*kDot)(I32, I32, I32)>
struct PairedWords : VnniWords<kDot> {
  using VnniWords<kDot>::add;

  template <int kRows>
  struct Spread : Tile<kRows, 1> {
    I32 halves[kRows][2];
  };

  template <int kRows>
  [[gnu::always_inline]] static Spread<kRows> spread(const Tile<kRows, 1>& tile) {
    return {tile, {}};
  }

  template <int kRows>
  [[gnu::always_inline]] static Tile<kRows, 1> join(const Spread<kRows>& spread) {
    constexpr I32 kFirstWords = {0, 2, 16, 18, 4, 6, 20, 22, 8, 10, 24, 26, 12, 14, 28, 30};
    Tile<kRows, 1> tile;
    TIDL_EACH(r, kRows) {
      const auto pick = [&](I32 order) {
        return I32(
            _mm512_permutex2var_epi32(__m512i(spread.halves[r][0]), __m512i(order), __m512i(spread.halves[r][1])));
      };
      tile.sums[r][0] = add_wrapping(spread.sums[r][0], add_wrapping(pick(kFirstWords), pick(kFirstWords + 1)));
    }
    return tile;
  }

  template <int kRows>
  [[gnu::always_inline]] static void add(Cursor<kRows, 1>& cursor, int words, Spread<kRows>& tile) {
    for (; words > 1; words -= 2, cursor.advance(2)) {
      asm("" : "+r"(words));  // Keeps the compiler from preparing a trip count, which short segments cannot repay.
      const __m512i first = __m512i(load(cursor.weight_word(0))), second = __m512i(load(cursor.weight_word(0, 1)));
      const I32 weights[] = {I32(_mm512_unpacklo_epi32(first, second)), I32(_mm512_unpackhi_epi32(first, second))};
      TIDL_EACH(r, kRows) {
        int64_t bits;
        __builtin_memcpy(&bits, cursor.row(r), sizeof bits);
        TIDL_EACH(half, 2)
        tile.halves[r][half] = kDot(tile.halves[r][half], I32(_mm512_set1_epi64(bits)), weights[half]);
      }
    }
    if (words) VnniWords<kDot>::add(cursor, 1, tile);
  }
};

}  // namespace

extern const ConvKernels kConv;
constinit const ConvKernels kConv = with_portable_kernels(with_vnni_kernels<PairedWords>({}));

}  // namespace tidl::avx512vnni
