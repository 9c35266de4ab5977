// Cuts a product into register tiles.
#pragma once

#include "kernels/avx2/conv.h"
#include "kernels/avx2/sink.h"

namespace tidl::avx2 {

inline __m256i broadcast_step(const std::byte* source) {
  int32_t bits;
  __builtin_memcpy(&bits, source, sizeof bits);
  return _mm256_set1_epi32(bits);
}

constexpr int kStepBytes = 4 * kPanel;

// Fetches the next panel's weights, half a cache line at each call, while the tiles of this one run. They come from
// far away and are used by few tiles, the first of which would otherwise wait for all of them.
class Lookahead {
 public:
  Lookahead(const std::byte* panel, int64_t steps)
      : address_(reinterpret_cast<uintptr_t>(panel) + steps * kStepBytes) {}

  [[gnu::always_inline]] void fetch() { __builtin_prefetch(reinterpret_cast<const void*>(address_ += 32), 0, 2); }

 private:
  uintptr_t address_;
};

// Rows [row, end) of one panel. The count of rows is a multiple of the tile's height.
struct Strip {
  int64_t row, end, column;
  int count;
};

// Calls Kernel::run<rows, vectors>(strip, arguments...), with ever lower tiles for the rows that are left over.
template <class Kernel, int kRows, int kVectors, class... Arguments>
[[gnu::always_inline]] inline void tile_rows(Strip strip, const Arguments&... arguments) {
  const int64_t whole = strip.end - (strip.end - strip.row) % kRows;
  if (whole > strip.row)
    Kernel::template run<kRows, kVectors>({strip.row, whole, strip.column, strip.count}, arguments...);
  if constexpr (kRows > 1) {
    strip.row = whole;
    if (whole < strip.end) tile_rows<Kernel, kRows == 6 ? 4 : kRows / 2, kVectors>(strip, arguments...);
  }
}

template <class Kernel, int kRows, class... Arguments>
void tile_block(int64_t rows, int64_t columns, const Arguments&... arguments) {
  for_each_panel(columns, [&](int64_t column, int count) {
    if (count > kLanes) {
      tile_rows<Kernel, kRows, 2>({0, rows, column, count}, arguments...);
    } else {
      tile_rows<Kernel, kRows, 1>({0, rows, column, count}, arguments...);
    }
  });
}

}  // namespace tidl::avx2
